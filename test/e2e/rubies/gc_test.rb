require_relative "../helper"
require_relative "../support/probing"
require_relative "../support/timing"

class GcTest < EndToEndTest
  include Probing
  include Timing

  PHASES = { "mark" => "(marking)", "sweep" => "(sweeping)" }.freeze
  MAJOR_REASONS = %w[nofree oldgen shady force oldmalloc].freeze
  # These collections mark in one pause, and the others may in many.
  AT_ONCE = %w[newobj malloc method].freeze
  # Where the source is sampling, this gives 5,000 samples. Five points are then 7 standard deviations.
  RATE = 9973
  MILLISECONDS = 500

  def test_explicit_collections_are_counted_and_charged_to_their_callers
    is_timed_by_probes = ruby_version < "3.1" && source_of("gc") == "usdt"
    samples, figures = assert_rubys_figures(is_timed_by_probes ? "explicit_by_wall_time" : "explicit")

    expected = source_of("gc") == "sampling" ? 0 : figures["collections"]
    assert_equal expected, samples.labelled("phase", "mark").total, "pauses to mark"
    assert_operator samples.labelled("phase", "mark").seconds, :>, samples.labelled("phase", "sweep").seconds
  end

  def test_incremental_marking_and_lazy_sweeping_are_included
    skip "before 3.1, Ruby does not time incremental marking" if ruby_version < "3.1"
    samples, figures = assert_rubys_figures("incremental")

    seconds = figures["seconds"]
    assert_operator seconds["while_marking"], :>, 0.15 * seconds.values.sum, "the workload hardly marks in steps"
    steps = samples.through("Object#while_marking")
    assert_operator steps.labelled("phase", "mark").seconds, :>, 0.8 * steps.seconds
    assert_operator samples.through("Object#churn").labelled("phase", "sweep").seconds, :>, 0
  end

  def test_pauses_have_the_kind_and_reason_that_ruby_gives
    target = start_probed("gc")
    profile, rubys = record_during("gc", target, "--rate", RATE, *UNLIMITED) { ask(target, "causes") }
    marks = profile.samples.labelled("phase", "mark")

    assert_empty %w[newobj malloc oldmalloc method force] - rubys.keys, "the workload lacks a reason"
    assert_equal rubys.keys.map { |reason| [MAJOR_REASONS.include?(reason) ? "major" : "minor", reason] }.sort,
                 marks.map { |sample| sample.labels.values_at("kind", "reason") }.uniq.sort_by(&:to_s)
    return if source_of("gc") == "sampling"

    ours = counts_by(marks) { |sample| sample.labels["reason"] }
    assert_equal rubys.slice(*AT_ONCE), ours.slice(*AT_ONCE)
    rubys.each { |reason, collections| assert_operator ours[reason], :>=, collections, reason }
  end

  private

  def assert_rubys_figures(workload)
    target = start_probed("gc")
    profile, figures = record_during("gc", target, "--rate", RATE) { ask(target, workload, MILLISECONDS) }
    samples = profile.samples
    rubys = figures["seconds"]

    assert_equal %w[pauses/count pause/nanoseconds], profile.sample_types
    assert_equal PHASES.map { |phase, frame| [phase, "(garbage collection)", frame] },
                 samples.map { |sample| [sample.labels["phase"], *sample.names.last(2)] }.uniq.sort_by(&:to_s)
    ours = samples.group_by { |sample| rubys.keys.find { |name| sample.has?("Object##{name}") } }
    points = with_allowance(rubys.values.sum, pids: [target.pid]) do |allowed|
      excess = source_of("gc") == "sampling" ? allowed.excess(samples.seconds, rubys.values.sum) : 0
      assert_in_epsilon rubys.values.sum, samples.seconds - excess, 0.05
      assert_shares_within(5 + 100 * excess.abs / samples.seconds, rubys, ours.transform_values { |group| Samples.new(group).seconds })
    end
    note format("Ruby %s, %s, %s: %.1f%% of Ruby's total, shares within %.1f points",
                ruby_version, source_of("gc"), workload, 100 * samples.seconds / rubys.values.sum, points)
    [samples, figures]
  end
end
