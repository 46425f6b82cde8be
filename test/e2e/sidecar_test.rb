require_relative "helper"
require_relative "../builds/support/two_shares"

# The daemon inside a PID namespace profiles what it can see, under the pids that it sees.
class SidecarTest < EndToEndTest
  include TwoShares

  NAMESPACE = %w[unshare --pid --fork --mount-proc].freeze

  def test_it_sees_its_own_namespace_and_nested_ones_and_nothing_outside
    outside = start_target("busy.rb")
    world = start(*NAMESPACE, "sh", "-c", <<~SH)
      #{target} & read _
      #{nested_target} & read _
      #{RBLOUPE.shellescape} serve --listen 127.0.0.1:0 --rate 1999 & daemon=$!
      read _; #{nested_target} & wait $daemon
    SH
    pids = [world.next_report, start_nested(world)]
    world.tell("serve")
    daemon = Daemon.new(world).tap { |started| daemons << started }
    pids << start_nested(world)
    start_target("busy.rb")

    pids.each { |pid| assert_two_shares daemon, pid }
    samples = daemon.profile("seconds=0.5").samples
    assert_equal pids, daemon.processes.map { |entry| entry["pid"] }.sort
    assert_empty samples.pids - pids
    assert_empty samples.through(/Invoice/).to_a
    assert_predicate outside, :running?
  end

  def test_it_follows_a_command_into_a_nested_namespace
    world = start(*NAMESPACE, RBLOUPE, "serve", "--listen", "127.0.0.1:0", "--rate", 1999,
                  "--", "sh", "-c", "read _; #{nested_target}")
    daemon = Daemon.new(world)

    assert_two_shares daemon, start_nested(world)
  end

  def test_it_names_a_fork_under_the_pid_that_the_fork_has_for_itself
    world = start(*NAMESPACE, RBLOUPE, "serve", "--listen", "127.0.0.1:0", "--rate", 1999,
                  "--", *ruby_command("forker.rb"))
    daemon = Daemon.new(world)
    daemon.await(world.next_report)
    world.tell("fork")
    child = world.next_report
    daemon.await(child)

    assert_busy_in "Object#in_child", daemon.profile("seconds=0.5").samples.labelled("pid", child)
  end

  private

  def target = ruby_command(FIXTURE).shelljoin

  # It keeps the daemon's /proc, from which it reports the pid that the daemon sees.
  def nested_target
    ["unshare", "--pid", "--fork", "sh", "-c", "read pid _ </proc/self/stat; echo $pid; exec #{target}"].shelljoin
  end

  def start_nested(world)
    world.tell("nested")
    world.next_report.tap { assert_equal 1, world.next_report }
  end
end
