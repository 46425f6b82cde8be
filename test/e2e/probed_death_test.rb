require_relative "helper"
require_relative "support/probing"

# A process that dies with probes in it is reported, whatever killed it.
class ProbedDeathTest < EndToEndTest
  include Probing

  def setup = need_source("exceptions")

  def test_a_crash_fails_the_command_and_keeps_what_was_recorded
    [%w[record --type exceptions --file out.pprof], %w[trace gc]].each do |args|
      next if args == %w[trace gc] && source_of("gc") == "sampling"

      target, watcher = kill_under("ABRT", *args)
      assert_exit 1, watcher
      assert_includes watcher.stderr, "pid #{target.pid}: it crashed while it was probed, by signal 6"
    end
    assert_equal 3, Pprof.read(scratch("out.pprof")).samples.through("Object#repeat").total
  end

  def test_another_signal_is_told_and_is_no_failure
    target, watcher = kill_under("KILL", "record", "--type", "exceptions", "--file", "out.pprof")

    assert_exit 0, watcher
    assert_includes watcher.stderr, "pid #{target.pid}: it was killed while it was probed, by signal 9"
  end

  def test_the_daemon_logs_a_crash_and_puts_it_in_the_profile
    target = start_probed("exceptions", rlimit_core: 0)
    daemon = serve(target, start_target("idle.rb"))
    request = Thread.new { daemon.profile("type=exceptions&seconds=3") }
    ProbeSites.new(target.pid).await_probes(daemon.child)
    target.signal("ABRT")

    assert_match(/pid #{target.pid}: it crashed/, request.value.comments.join)
    assert_match(/pid #{target.pid}: it crashed/, daemon.child.stderr)
  end

  private

  def kill_under(signal, *args)
    target = start_probed("exceptions", rlimit_core: 0)
    watcher = start(RBLOUPE, *args, "--pid", target.pid)
    ProbeSites.new(target.pid).await_probes(watcher)
    ask(target, "repeat 3")
    target.signal(signal)
    [target, watcher]
  end
end
