require_relative "../helper"

class LifecycleTest < EndToEndTest
  def test_a_forked_child_is_named_from_its_own_memory_and_forgotten_when_it_exits
    parent = start_target("forker.rb")
    daemon = serve(parent)
    daemon.await(parent.pid)
    parent.tell("fork")
    child = parent.next_report
    daemon.await(child)
    assert_busy_in "Object#in_child", daemon.profile("seconds=0.5").samples.labelled("pid", child)

    Process.kill("KILL", child)
    daemon.await_gone(child)
    assert_equal [parent.pid], daemon.processes.map { |entry| entry["pid"] }
  end

  def test_one_pid_has_the_right_names_before_and_after_exec
    successor = ["sh", "-c", 'exec "$@"', "sh", *ruby_command("busy.rb", 0.3)]
    recorder = start(RBLOUPE, "record", "-r", 1999, "-o", "pprof", "-f", scratch("exec.pb.gz"),
                     "--", *ruby_command("forker.rb", *successor))
    pid = recorder.next_report
    recorder.tell("exec")
    assert_exit 0, recorder
    samples = Pprof.read(scratch("exec.pb.gz")).samples
    before = samples.through("Object#before_exec")
    after = samples.through("Acme::Billing::Invoice#total")

    assert_equal [pid], samples.pids
    assert_share 0.75, after, before + after
    assert_equal ["forker.rb"], before.label_values("process")
    assert_equal ["busy.rb"], after.label_values("process")
  end
end
