require_relative "helper"
require_relative "support/waiting"

# What holds while rbloupe itself is stopped.
class StoppedDaemonTest < EndToEndTest
  include Waiting

  def test_wall_time_in_the_gap_is_not_observed_but_for_threads_that_slept_through
    target = start_scene("two_sleeps")
    profile, stopped = record_wall_during(target) do
      ask(target, "pause 300")
      seconds_stopped { ask(target, "first_then_second") }.tap { sleep 0.3 }
    end
    worker = profile.samples.labelled("thread", "worker")
    unobserved = worker.through("(not observed)")

    assert_operator unobserved.seconds, :>=, stopped
    assert_operator worker.through("Object#second_sleep").seconds, :<=, (profile.duration_nanos / 1e9) - stopped
    assert_empty profile.samples.labelled("thread", "sleeper").through("(not observed)").to_a
    assert_whole_window profile, %w[worker sleeper]
    assert_match(/held up/, profile.comments.join)
  end

  def test_probes_that_overspend_come_out_and_the_gap_is_not_observed
    need_source "exceptions"
    target = start_probed("exceptions")
    sites = ProbeSites.new(target.pid)
    profile, = record_during("exceptions", target) do
      ask(target, "repeat 5")
      seconds_stopped do
        Patience.wait_for(-> { "the probes to leave #{sites}" }) { ask(target, "storm 100") && sites.untouched? }
        ask(target, "repeat 400000")
      end
      Patience.wait_for("the probes to come back") { ask(target, "assorted 1 5000") && !sites.untouched? }
    end

    assert_equal 5, profile.samples.through("Object#repeat").total
    assert_operator profile.samples.through("(not observed)").total, :>, 200_000
    assert_match(/held up/, profile.comments.join)
  end

  def test_probes_within_their_budget_stay_in_and_lose_nothing
    need_source "exceptions"
    target = start_probed("exceptions")
    profile, = record_during("exceptions", target) do
      seconds_stopped { 5.times { ask(target, "repeat 10").then { sleep 0.1 } } }
    end

    assert_equal 50, profile.samples.through("Object#repeat").total
  end

  private

  # Stops the latest child's whole process group, as Ctrl-Z does, for as long as the block takes.
  def seconds_stopped
    recorder = children.last
    recorder.signal_group("STOP")
    recorder.wait_for("its stop") { Procfs.stopped?(recorder.pid) }
    before = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    yield
    Process.clock_gettime(Process::CLOCK_MONOTONIC) - before
  ensure
    recorder.signal_group("CONT")
  end
end
