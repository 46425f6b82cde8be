require_relative "../helper"
require_relative "../support/growing"

class RetainedTest < EndToEndTest
  include Growing

  # No page has more slots, and without a budget every page is sampled.
  SAMPLE_OBJECTS = 1638

  def setup = need_source("alloc")

  def test_a_leak_among_garbage_leads = assert_leak_leads({})
  def test_a_leak_among_garbage_leads_with_jemalloc = assert_leak_leads(jemalloc_env)

  def test_each_kind_of_object_has_its_count_its_class_and_its_size
    profile, kept = record_work("every_kind", 750_000)
    samples = profile.samples

    assert_equal [%w[inuse_objects/count inuse_space/bytes], "retained/count"], [profile.sample_types, profile.period_type]
    { "session" => "Session", "string" => "String", "array" => "Array", "table" => "Hash" }.each do |name, class_name|
      own = made_by(samples, name).labelled("class", class_name)
      count, size = kept.fetch(name)

      assert_objects count, own, samples
      assert_in_epsilon size.fdiv(count), bytes(own).fdiv(own.total), 0.02, name
    end
    assert_none made_by(samples, "garbage"), samples
  end

  def test_one_of_four_lines_in_turn_keeps_its_objects
    profile, kept = record_work("in_turn", 400_000)

    assert_objects kept["session"].first, made_by(profile.samples, "session"), profile.samples
    assert_none profile.samples.through(/_garbage/), profile.samples
  end

  def test_objects_that_died_old_do_not_count
    profile, kept = record_work("keep_and_drop", 250_000)

    assert_objects kept["session"].first, made_by(profile.samples, "session"), profile.samples
    assert_none made_by(profile.samples, "dropped"), profile.samples
  end

  def test_objects_that_a_compaction_moved_are_not_observed
    profile, kept = record_work("compact", 200_000)
    moved = profile.samples.through("(not observed)")

    assert_match(/a compaction moved objects/, profile.comments.join)
    assert_operator moved.total, :>, 0
    assert_objects kept["session"].first, made_by(profile.samples, "session") + moved, Samples.new
  end

  private

  def record_work(*words, env: {})
    target = start_probed("retained", env: env)
    profile, = record_during("retained", target, *UNLIMITED) { ask(target, *words) }
    [profile, ask(target, "account")]
  end

  # On a busy machine some objects are lost, and any of those may be the missing ones.
  def assert_objects(expected, own, all)
    error = sampling_error(expected, SAMPLE_OBJECTS)
    lost = all.through("(not observed)").total

    assert_operator expected - error - lost, :>, 0, "too few objects to tell: #{all}"
    assert_includes (expected - error - lost)..(expected + error), own.total, all.to_s
    note "#{name}: #{100 * own.total / expected}% of Ruby's count, and #{100 * lost / expected}% not observed"
  end

  # A stale word on the machine's stack can keep an object alive.
  def assert_none(own, all) = assert_operator(own.total, :<=, SAMPLE_OBJECTS, all.to_s)

  def assert_leak_leads(env)
    profile, kept = record_work("leak_among_garbage", 600, env: env)
    samples = profile.samples

    assert_objects kept["keep"].first, made_by(samples, "keep"), samples
    # Such a word keeps a whole array of churn's, and the last two markings each met one more in use.
    assert_operator made_by(samples, "churn").total, :<=, 3 * (2001 + SAMPLE_OBJECTS), samples.to_s
    assert_operator bytes(made_by(samples, "keep")), :>, bytes(samples) / 2
  end
end
