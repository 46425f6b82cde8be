require_relative "../e2e/rubies/case_helper"

# Each sample of a collection wakes the daemon, which then takes a CPU from the other thread. That CPU's timers
# must not keep finding it there. Timers that could keep step did so in about one run of fifteen.
class DisplacedTest < CaseTest
  def test_a_thread_that_the_daemon_displaces_gets_its_samples
    60.times do
      samples, ledger = run_case("without_gvl", "collect")
      assert_most_sampled ledger["compress"]["seconds"], samples.through("Object#compress")
    end
  end
end
