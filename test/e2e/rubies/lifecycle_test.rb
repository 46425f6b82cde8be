require_relative "../helper"
require_relative "../support/timing"

class LifecycleTest < EndToEndTest
  include Timing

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

  def test_naming_a_fork_leaves_its_pages_shared
    child = start(*ruby_command("preforked.rb")).next_report
    private_kb = -> { Integer(File.read("/proc/#{child}/smaps_rollup")[/^Private_Dirty:\s*(\d+)/, 1]) }
    before = private_kb.call
    names = record_at_least(1000, pid: child, rate: 1999).flat_map(&:names).grep(/preloaded/).uniq

    # Each one's path fills a page.
    assert_operator names.size, :>, 200
    assert_operator private_kb.call - before, :<, 200
  end

  # A fork has yet to fault in the interpreter's constants, where labels such as "<main>" lie.
  def test_a_daemonised_process_keeps_its_root_frames
    script = scratch("daemonise.rb")
    File.write(script, "require #{fixture("spin.rb").dump}; Process.daemon(true, true); spin(0.3)")
    samples = record("-r", 1999, "--", *RUBY, "--disable-gems", script).first.samples
    samples = without_faults(samples).through("Object#spin")

    assert_most_sampled 0.3, samples
    assert_equal ["<main>"], samples.map { |sample| sample.names.first }.uniq
  end

  def test_a_ruby_that_daemonised_before_the_daemon_could_look_is_found
    script = "Process.daemon(true, true); puts Process.pid; $stdout.flush; $stdin.gets"
    shell = start("sh", "-c", 'read _; "$@"; echo 0; sleep 600', "sh", *RUBY, "--disable-gems", "-e", script)
    daemon = serve(shell)
    daemon.child.signal("STOP")
    shell.tell("go")
    pid = Array.new(2) { shell.next_report }.max # the shell says 0 when the first Ruby has gone
    daemon.child.signal("CONT")

    assert_equal ruby_version, daemon.await(pid)["ruby"]
  end

  def test_processes_that_exec_another_program_are_forgotten
    script = '$stdin.gets; 40.times { fork { sleep 0.01; exec "sleep", "600" } }; puts 0; $stdout.flush; sleep'
    parent = start(*RUBY, "--disable-gems", "-e", script)
    daemon = serve(parent)
    daemon.await(parent.pid)
    parent.tell("go")
    parent.next_report

    assert Patience.wait_for("the children to be forgotten") { daemon.processes.one? }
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
    assert_share 0.75, after, before + after, charged: 0.4
    assert_equal ["forker.rb"], before.label_values("process")
    assert_equal ["busy.rb"], after.label_values("process")
  end
end
