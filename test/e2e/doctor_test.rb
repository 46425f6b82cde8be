require "etc"
require_relative "helper"
require_relative "../builds/support/doctor"
require_relative "../builds/support/interpreter"

# What `rbloupe doctor` says of a host, and of a process that cannot be profiled.
class DoctorTest < EndToEndTest
  include Doctor
  include Interpreter

  def test_a_healthy_host
    host, process = doctor(status: 0)

    assert_finding "ok", /#{Regexp.escape(Etc.uname[:release])}/, host["kernel"]
    %w[BTF privileges memory BPF].each { |topic| assert_equal "ok", host.fetch(topic).verdict }
    assert_nil process
  end

  def test_no_privileges
    File.chmod(0o755, scratch)
    FileUtils.install(RBLOUPE, scratch("rbloupe"), mode: 0o755)
    command = %W[setpriv --reuid 65534 --regid 65534 --clear-groups #{scratch("rbloupe")}]
    host, process = doctor("--pid", start_target("idle.rb").pid, status: 1, command: command)

    assert_equal "ok", host["kernel"].verdict
    assert_finding "FAIL", /sudo/, host["privileges"]
    assert_finding "FAIL", /root|CAP_SYS_PTRACE/, process["Ruby"]
    assert_finding "FAIL", /none/, process["profile types"]
  end

  def test_no_btf
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"]
    host, = doctor(status: 1, command: [*hidden, RBLOUPE])

    assert_finding "FAIL", /CONFIG_DEBUG_INFO_BTF/, host["BTF"]
  end

  def test_a_pid_namespace_is_a_warning
    host, = doctor(status: 0, command: %W[unshare --pid --fork --mount-proc #{RBLOUPE}])

    assert_finding "warn", /PID namespace.*hostPID/, host["processes"]
    assert_equal "ok", host["BPF"].verdict
  end

  # Its pids would mean other processes in /proc than in the kernel's samples.
  def test_the_proc_of_another_pid_namespace_is_a_failure
    # LeakSanitizer cannot run under such a /proc either.
    host, = doctor(status: 1, command: %W[unshare --pid --fork env ASAN_OPTIONS=detect_leaks=0 #{RBLOUPE}])

    assert_finding "FAIL", %r{/proc}, host["processes"]
  end

  def test_not_ruby
    _, process = doctor("--pid", start("sleep", 600).pid, status: 1)

    assert_finding "FAIL", /no.* Ruby/i, process["Ruby"]
    assert_finding "FAIL", /none/, process["profile types"]
  end

  def test_an_unsupported_ruby
    old = start_target("idle.rb", ruby: ruby_from(interpreter_claiming("2.5")))
    _, process = doctor("--pid", old.pid, status: 1)

    assert_finding "FAIL", /2\.5.*2\.7/, process.values.find { |finding| finding.verdict != "ok" }
    assert_finding "FAIL", /none/, process["profile types"]
  end

  def test_it_names_the_file_that_holds_the_interpreter
    copy = copy_of_interpreter("copy")
    _, process = doctor("--pid", start_target("idle.rb", ruby: ruby_from(copy)).pid, status: 0)

    assert_finding "ok", /#{libruby? ? "in" : "linked into"} #{Regexp.escape(copy)}\z/, process["Ruby"]
  end

  def test_no_such_process
    pid = finish("true").pid
    child = finish(RBLOUPE, "doctor", "--pid", pid)

    assert_exit 1, child
    assert_match(/#{pid}/, child.stderr)
  end

  def test_wrong_usage_exits_with_2
    { %w[--pid twelve] => /twelve/, %w[--colour] => /--colour/, %w[-- true] => /--pid/ }.each do |args, cause|
      child = finish(RBLOUPE, "doctor", *args)
      assert_exit 2, child
      assert_match cause, child.stderr
    end
  end
end
