require_relative "../helper"
require_relative "../support/probing"

class RequireTest < EndToEndTest
  include Probing

  # The requires that are open while each file of fixtures/probes/features loads, itself included.
  NESTING = { "outer" => %w[outer], "middle" => %w[outer middle], "inner" => %w[outer middle inner],
              "absent" => %w[outer absent], "broken" => %w[outer broken], "relative" => %w[outer relative],
              "lazy" => %w[lazy] }.freeze

  def setup = need_source("require")

  def test_loads_and_own_times_in_a_running_process
    target = start_probed("require")
    profile, figures = record_during("require", target) { ask(target, "boot") }

    assert_equal %w[loads/count wall/nanoseconds], profile.sample_types
    assert_equal NESTING.keys.sort, profile.samples.map { |sample| feature(sample) }.uniq.sort
    assert_rubys_figures figures, profile.samples
  end

  # Nothing holds a command back, so its first tens of milliseconds may pass before the probes are in.
  def test_a_launched_command_is_covered_once_its_probes_are_in
    recorder = start(RBLOUPE, "record", "--type", "require", "--file", "out.pprof", "--", *ruby_command("probes/require.rb"))
    ProbeSites.new(recorder.next_report).await_probes(recorder)
    figures = ask(recorder, "boot")
    recorder.tell("exit")
    assert_exit 0, recorder

    assert_rubys_figures figures, Pprof.read(scratch("out.pprof")).samples.through("Object#boot")
  end

  private

  def short(feature) = File.basename(feature, ".rb")
  def feature(sample) = short(sample.labels.fetch("feature"))
  def open_requires(sample) = sample.names.filter_map { |name| name[/\A\(require (.*)\)\z/, 1] }.map { short(_1) }

  def assert_rubys_figures(figures, samples)
    assert_equal figures["loaded"].tally, counts_by(samples) { |sample| feature(sample) }
    assert_equal NESTING.sort, samples.map { |sample| [feature(sample), open_requires(sample)] }.uniq.sort
    NESTING.each_key do |name|
      # The later requires of "outer", which load nothing, are outside the program's clock.
      own = samples.where { |sample| feature(sample) == name && sample.has?("Object#around") }
      assert_includes own_seconds(name, figures), own.seconds, name
    end
  end

  # At least what the file clocked itself, and at most the time around it less what those under it clocked.
  def own_seconds(name, figures)
    nested = NESTING.select { |other, open| other != name && open.include?(name) }.keys
    figures["own"].fetch(name, 0)..(figures["around"][name] - figures["own"].slice(*nested).values.sum)
  end
end
