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

  def test_floats_closures_and_the_vms_own_objects_are_seen
    samples, objects = assert_rubys_total("obscure")

    floats, closures = objects.values_at("float", "closure")
    rubys = { "Shop::Order" => objects["order"], "Float" => floats, "Proc" => closures / 2, "(internal)" => closures / 2 }
    assert_shares_within 5, rubys, classes(samples)
  end

  def test_lines_that_allocate_in_turn_get_their_own_shares_and_classes
    samples = assert_rhythm("in_turn", 1_000_000)

    assert_shares_within 5, { "A" => 2, "B" => 1, "C" => 1 }, classes(samples)
  end

  def test_an_inner_loop_does_not_keep_step_with_the_pages = assert_rhythm("nested", 150_000)
  def test_a_line_that_is_only_at_times_in_turn_keeps_its_share = assert_rhythm("sometimes_in_turn", 75_000)
  def test_a_line_that_has_left_the_loop_gets_no_more = assert_rhythm("changing", 250, *UNLIMITED)
  def test_the_start_of_a_burst_gets_only_its_share = assert_rhythm("bursts", 25)
  def test_sizes_that_are_hardly_used_get_only_their_share = assert_rhythm("rare_sizes", 500)

  def test_a_command_is_not_charged_to_its_boot
    recorder = start(RBLOUPE, "record", "--type", "alloc", "--file", scratch("phases.pprof"), "--", *ruby_command("probes/rhythms.rb"))
    ProbeSites.new(recorder.next_report).await_probes(recorder)
    # Few enough to be seen throughout: looks at a program of two phases are off by several points each time.
    recorder.tell("boot_and_exit 400000")
    assert_exit 0, recorder
    profile = Pprof.read(scratch("phases.pprof"))

    assert_shares_within 5, { "first_phase" => 3, "second_phase" => 1 }, by_method(profile.samples, %w[first_phase second_phase])
    assert_match(/estimated from [\d,]+ samples/, profile.comments.join)
  end

  private

  def by_method(samples, names) = counts_by(samples) { |sample| names.find { |name| sample.has?("Object##{name}") } }

  def assert_rhythm(workload, size, *flags)
    target = start_probed("rhythms")
    profile, rubys = record_during("alloc", target, *flags) { ask(target, workload, size) }

    assert_in_epsilon rubys.values.sum, profile.samples.total, 0.01
    note "#{workload}: shares within #{assert_shares_within(5, rubys, by_method(profile.samples, rubys.keys))} points"
    profile.samples
  end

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
