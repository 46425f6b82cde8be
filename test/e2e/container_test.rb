require_relative "helper"
require_relative "../builds/support/interpreter"
require_relative "../builds/support/two_shares"

# Targets in other mount, PID and user namespaces than the daemon's.
class ContainerTest < EndToEndTest
  include Interpreter
  include TwoShares

  # Reports the pid that the outer namespace has for it, then hides that namespace.
  OWN_PROC = "read pid _ </proc/self/stat; echo $pid; mount -t proc proc /proc".freeze
  AS_NOBODY = %w[setpriv --reuid 65534 --regid 65534 --clear-groups].freeze

  def test_an_interpreter_at_a_path_that_the_daemon_cannot_see
    path = place_for_interpreter("hidden")
    target = contain(%w[--mount], private_copy_at(path), ruby: ruby_from(path))
    target.next_report

    refute_path_exists path
    assert_two_shares serve(target, rate: 1999), target.pid
  end

  def test_an_interpreter_at_a_path_where_the_daemon_sees_another_ruby
    path = interpreter_claiming("2.5")
    outside = start_target("idle.rb", ruby: ruby_from(path))
    target = contain(%w[--mount], private_copy_at(path), ruby: ruby_from(path))
    target.next_report
    daemon = serve(outside, target, rate: 1999)

    assert_equal ruby_version, assert_two_shares(daemon, target.pid)["ruby"]
    daemon.await(outside.pid, "unsupported")
  end

  # As in an image's layers, where a mapping's device and inode are not those of its path.
  def test_an_interpreter_on_an_overlay
    lower = File.dirname(copy_of_interpreter("lower"))
    upper, merged = FileUtils.mkdir([scratch("upper"), scratch("merged")])
    mount = ["mount", "-t", "overlay", "-o", "lowerdir=#{upper}:#{lower}", "overlay", merged]
    trial = finish("unshare", "--mount", *mount)
    skip "no overlay can be mounted here: #{trial.stderr}" unless trial.status.success?
    target = contain(%w[--mount], mount.shelljoin, ruby: ruby_from("#{merged}/#{File.basename(interpreter)}"))
    target.next_report

    assert_two_shares serve(target, rate: 1999), target.pid
  end

  def test_two_targets_that_are_both_pid_1_and_start_before_and_after_the_daemon
    first = contain(%w[--mount --pid --fork], OWN_PROC)
    second = contain(%w[--mount --pid --fork], "read _; #{OWN_PROC}")
    pids = [first.next_report]
    assert_equal 1, first.next_report
    daemon = serve(first, second, rate: 1999)
    second.tell("start")
    pids << second.next_report
    assert_equal 1, second.next_report

    pids.each { |pid| assert_two_shares daemon, pid }
    assert_equal pids.sort, daemon.processes.map { |entry| entry["pid"] }.sort
  end

  def test_a_rootless_container
    trial = finish(*AS_NOBODY, "unshare", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", "true")
    skip "users may not make namespaces here: #{trial.stderr}" unless trial.status.success?
    path = place_for_interpreter("hidden")
    FileUtils.cp([fixture(FIXTURE), fixture("spin.rb")], scratch)
    FileUtils.chmod_R("a+rX", scratch)
    target = contain(%w[--map-root-user --mount --pid --fork], "#{OWN_PROC}; #{private_copy_at(path)}",
                     ruby: ruby_from(path), script: scratch(FIXTURE), prefix: AS_NOBODY)
    pid = target.next_report
    assert_equal 1, target.next_report

    assert_equal 65_534, File.stat("/proc/#{pid}").uid
    assert_two_shares serve(target, rate: 1999), pid
  end

  private

  def contain(namespaces, setup, ruby: RUBY, script: fixture(FIXTURE), prefix: [])
    start(*prefix, "unshare", *namespaces, "sh", "-ec", "#{setup}; exec \"$@\"", "sh",
          *ruby, "--disable-gems", script)
  end

  def private_copy_at(path)
    "mount -t tmpfs none #{File.dirname(path).shellescape}; #{["cp", interpreter, path].shelljoin}"
  end
end
