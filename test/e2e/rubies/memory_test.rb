require_relative "case_helper"

# Code that is freed or moved. slot_<n> stays, and says which job a sample must be in.
class MemoryTest < CaseTest
  def test_freed_code_never_lends_its_name
    samples, account = run_reuse(stopped: false)
    named = assert_never_stale(samples).through(WORK)
    note format("%.1f%% of the time in short-lived code is named", 100 * named.seconds / account["seconds"])

    # How soon the daemon reads a name depends on the machine's load, so only most can be asked for.
    assert_operator named.seconds, :>, 0.5 * account["seconds"]
  end

  def test_code_freed_while_the_daemon_was_stopped_is_unknown_and_not_its_successor
    samples, account = run_reuse(stopped: true)

    assert_never_stale samples
    assert samples.through("(unknown)").any?, "no code was freed in time"
    assert_most_sampled account["seconds"], samples.through(/#slot_/).through(WORK)
  end

  def test_a_shared_definition_follows_the_class_that_has_taken_anothers_address
    samples, account = run_case("shared_definition", rate: 1999)
    pairs = samples.through(WORK).map { |sample| sample.names.join(" ").scan(/(?:#slot_|Copy)(\d+)/).flatten.first(2) }
                   .select { |numbers| numbers.size == 2 }.uniq

    assert_operator account["reused"], :>=, 10, "the program failed to reuse addresses"
    assert_operator pairs.size, :>=, 30
    assert_empty(pairs.reject { |slot, copy| slot == copy })
  end

  def test_a_class_is_not_named_from_an_era_that_has_come_round_again
    samples, account = run_case("recurring_era", rate: 1999)

    skip "this Ruby did not reuse the class's address" unless account["reused"]
    assert_equal ["Second#run"], samples.through("Object#call_second").through(WORK)
                                        .flat_map { |sample| sample.names.grep(/\A\w+#run\z/) }.uniq
  end

  # From 4.1 on, the main Ractor's counts of collections do not move meanwhile.
  def test_code_that_another_ractor_freed_never_lends_its_name
    skip "Ractors came with Ruby 3.0" unless ruby_since?("3.0")
    samples, = run_case("ractor_reuse", rate: 1999)
    pairs = samples.through("Object#count_to").map { |sample| sample.names.join(" ").scan(/(?:slot|run)_(\d+)/).flatten }
                   .select { |numbers| numbers.size == 2 }.uniq

    assert_operator pairs.size, :>=, 10
    assert_empty(pairs.reject { |slot, job| slot == job })
  end

  def test_gc_compact
    assert_names_survive "manual"
  end

  def test_auto_compact
    skip "GC.auto_compact came with Ruby 3.0" unless ruby_since?("3.0")
    assert_names_survive "auto"
  end

  private

  def run_reuse(stopped:)
    samples, account = run_case("code_reuse", rate: 1999, env: { "RBLOUPE_DEBUG" => "1" }) do |recorder|
      recorder.next_report
      recorder.wait_for("the target to be sampled") { recorder.stderr.include?("is profiled") }
      recorder.signal("STOP") if stopped
      recorder.tell("go")
    end
    assert_operator account["reused"], :>=, 10, "the program failed to reuse addresses"
    [samples, account]
  end

  def assert_names_survive(mode)
    samples, account = run_case("compaction", mode)
    assert_operator account["moved"], :>, 0, "the program failed to move objects"
    named = assert_never_stale(samples).through(WORK)
    working = samples.through(WORK)
    note format("%s compaction: %d of %d samples outside it are named", mode, named.total, working.total)

    assert_operator named.total, :>=, 0.9 * working.total, working.through("(unknown)").to_s
    even, odd = account["ledger"].values_at("0", "1").map { |entry| entry["seconds"] }
    assert_share even / (even + odd), named.through(/#run_\d*[02468]\z/), named
    assert_most_sampled even + odd, working
  end

  # Returns the samples in which a job's frames all have their names.
  def assert_never_stale(samples)
    in_jobs = samples.through(/#slot_/)
    stale = in_jobs.where do |sample|
      job_frames(sample).any? { |actual, right| actual != right && actual.name != "(unknown)" }
    end
    assert stale.none?, -> { "stale: #{stale.heaviest(5).map { |s| s.frames.join(" > ") }.join("\n")}" }
    in_jobs.where { |sample| job_frames(sample).all? { |actual, right| actual == right } }
  end

  # Pairs of a frame below the slot and what it must be.
  def job_frames(sample)
    slot, *below = sample.frames.drop_while { |frame| !frame.name.match?(/#slot_/) }
    n = slot.name[/\d+/].to_i
    job = Frame.new("Job#{n}#run_#{n}", "job_#{n}.rb", n + 1)
    below.take_while { |frame| frame.name != "(garbage collection)" }.first(3)
         .zip([job, Frame.new("Array#each", "<cfunc>", 0), Frame.new("block in #{job.name}", job.file, job.line)])
  end
end
