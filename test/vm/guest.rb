require_relative "../e2e/helper"

# For tests that change the whole system: its CPUs, its settings, its kernel's rights.
class GuestTest < EndToEndTest
  def before_setup
    super
    skip "this test changes the system, so it runs only under test/vm/run" unless File.exist?("/run/job/run")
  end

  # The block takes the second CPU away and brings it back.
  def assert_second_cpu_is_covered_after
    running = start_target("busy.rb")
    waiting = start("sh", "-c", 'read -r _ && exec "$@"', "sh", *ruby_command("busy.rb"))
    daemon = serve(running, waiting, rate: 49)
    daemon.await(running.pid)
    yield
    [running, waiting].each { |child| finish!("taskset", "--all-tasks", "--cpu-list", "--pid", 1, child.pid) }
    assert_busy_in "Acme::Billing::Invoice#total", daemon.profile("seconds=2").samples

    running.kill
    waiting.tell("go") # only the second CPU has news of this Ruby
    daemon.await(waiting.pid)
  end
end
