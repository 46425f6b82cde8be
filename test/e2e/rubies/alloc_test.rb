require_relative "../helper"
require_relative "../support/probing"

class AllocTest < EndToEndTest
  include Probing

  CLASSES = { "order" => "Shop::Order", "reorder" => "Shop::Order", "invoice" => "Shop::Invoice",
              "string" => "String", "array" => "Array", "nameless" => "(anonymous)" }.freeze
  # At one sample in 1,600 objects that is 3,750 samples, for which five points are 6 standard deviations.
  CALLS = 6_000_000

  def setup = need_source("alloc")

  def test_totals_and_shares_by_class_and_by_stack
    samples, objects = assert_rubys_total("ordinary")

    by_class = objects.group_by { |name, _| CLASSES.fetch(name) }.transform_values { |rows| rows.sum(&:last) }
    by_stack = counts_by(samples) { |sample| maker(sample) }
    by_both = counts_by(samples) { |sample| [maker(sample), sample.labels["class"]] }
    points = [assert_shares_within(5, by_class, classes(samples)), assert_shares_within(5, objects, by_stack),
              assert_shares_within(5, objects.transform_keys { |name| [name, CLASSES[name]] }, by_both)]
    note "shares within #{points[0]} points by class and #{points[1]} by stack"
  end

  def test_objects_without_a_probe_or_a_class_are_accounted_for
    samples, objects = assert_rubys_total("obscure")

    floats, closures = objects.values_at("float", "closure")
    rest = if source_of("alloc") == "usdt" then { "(unseen)" => floats + closures }
           else { "Float" => floats, "Proc" => closures / 2, "(internal)" => closures / 2 }
           end
    assert_shares_within 5, { "Shop::Order" => objects["order"], **rest }, classes(samples)
  end

  private

  def classes(samples) = counts_by(samples) { |sample| sample.labels["class"] }
  def maker(sample) = CLASSES.keys.find { |name| sample.has?("Object##{name}") }

  def assert_rubys_total(workload)
    target = start_probed("alloc")
    profile, figures = record_during("alloc", target) { ask(target, workload, CALLS) }

    assert_equal %w[alloc_objects/count], profile.sample_types
    assert_in_epsilon figures["total"], profile.samples.total, 0.1
    note format("Ruby %s, %s, %s: %.1f%% of Ruby's total", ruby_version, source_of("alloc"), workload,
                100.0 * profile.samples.total / figures["total"])
    [profile.samples, figures["objects"]]
  end
end
