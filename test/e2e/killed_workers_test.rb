require_relative "helper"

# Once the process that forks the workers is killed, no further Ruby can be found. No command may hide that.
class KilledWorkersTest < EndToEndTest
  CAUSE = /rbloupe-worker was killed/

  def test_record_keeps_what_it_has_and_fails
    child = start(RBLOUPE, "record", "-f", "out.pb.gz", "--", *ruby_command("busy.rb"))
    ruby = child.next_report
    kill_template(child)
    child.wait_for("the end of the recording") { child.stderr.include?("the recording is over") }
    assert_match CAUSE, child.stderr
    assert_path_exists scratch("out.pb.gz")
    Process.kill("KILL", ruby)
    child.wait
  end

  def test_record_fails_though_its_command_succeeds
    child = start(RBLOUPE, "record", "-f", "out.pb.gz", "--", "sh", "-c", "echo 1; read -r line")
    child.next_report
    kill_template(child)
    child.wait_for("the cause") { child.stderr.match?(CAUSE) }
    child.tell("go")
    assert_exit 1, child
    refute_match(/no Ruby process was seen/, child.stderr)
  end

  def test_top_fails
    child = start(RBLOUPE, "top", "--pid", start_target("busy.rb").pid)
    child.wait_for("a table") { !child.stdout.empty? }
    assert_fails_once_killed child
  end

  def test_trace_fails
    child = start(RBLOUPE, "trace", "gc", "--pid", start_target("busy.rb").pid)
    child.wait_for("its start") { child.stderr.include?("Ctrl-C stops") }
    assert_fails_once_killed child
  end

  private

  def assert_fails_once_killed(child)
    kill_template(child)
    assert_exit 1, child
    assert_match CAUSE, child.stderr
  end

  def kill_template(child)
    template = child.wait_for("the template") do
      Procfs.descendants(child.pid).find do |pid|
        Procfs.stat(pid)[1].to_i == child.pid && File.read("/proc/#{pid}/comm") == "rbloupe-worker\n"
      rescue Errno::ENOENT, Errno::ESRCH
        false
      end
    end
    Process.kill("KILL", template)
  end
end
