require "json"

# Compares coverage with Ruby's own account of an identical run.
module Covering
  def coverage_of(*arguments) = JSON.parse(finish!(Harness::RBLOUPE, "coverage", "--json", *arguments).stdout)
  def signs_of(coverage) = coverage["methods"].to_h { _1.values_at("name", "ran") }

  # By file, line and name: whether it ran. `calls` has those three and a count.
  def truth_of(calls) = calls.group_by { _1.first(3) }.transform_values { |same| same.sum(&:last).positive? }

  # By what happened and what was reported, the methods' names.
  def outcomes(truth, coverage)
    coverage["methods"].each_with_object(Hash.new { |all, key| all[key] = [] }) do |method, all|
      key = method.values_at("file", "line", "name")
      all[[truth[key], method["ran"]]] << method["name"] if truth.key?(key)
    end
  end
end
