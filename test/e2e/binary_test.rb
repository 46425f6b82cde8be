require_relative "helper"
require_relative "../builds/support/interpreter"
require_relative "../builds/support/two_shares"

# A deploy or an upgrade takes the interpreter's file away from a process that still runs it.
class BinaryTest < EndToEndTest
  include Interpreter
  include TwoShares

  def test_a_deleted_interpreter
    copy = copy_of_interpreter("deleted")
    target = start_target(FIXTURE, ruby: ruby_from(copy))
    File.delete(copy)

    assert_includes File.read("/proc/#{target.pid}/maps"), "#{copy} (deleted)"
    assert_two_shares serve(target, rate: 1999), target.pid
  end

  # One path now stands for two files, and each process must be judged by its own.
  def test_an_interpreter_replaced_by_another_ruby
    copy = copy_of_interpreter("replaced")
    before = start_target(FIXTURE, ruby: ruby_from(copy))
    File.rename(interpreter_claiming("2.5"), copy)
    after = start_target("idle.rb", ruby: ruby_from(copy))
    daemon = serve(after, before, rate: 1999)

    assert_equal ruby_version, assert_two_shares(daemon, before.pid)["ruby"]
    assert_match(/2\.5/, daemon.await(after.pid, "unsupported")["reason"])
  end

  # By the time the daemon looks, another file is where the interpreter was.
  def test_a_process_that_swaps_its_mapping_hides_no_interpreter
    copy = copy_of_interpreter("swapped")
    File.write(scratch("other"), "no Ruby")
    assert_found_after(copy) do |daemon, shell|
      daemon.child.signal("STOP")
      start_decoy(shell, copy, scratch("other"))
    ensure
      daemon.child.signal("CONT")
    end
  end

  # As with an inode that is reused, only the file's times tell.
  def test_a_file_that_is_rewritten_into_an_interpreter
    copy = copy_of_interpreter("rewritten")
    File.write(copy, "junk", 0)
    assert_found_after(copy) do |daemon, shell|
      assert_nil daemon.process(start_decoy(shell, copy))
      File.write(copy, "\x7FELF", 0)
    end
  end

  private

  def start_decoy(shell, *files)
    code = File.read("/proc/#{start_target("idle.rb").pid}/maps").match(/^(\h+)-(\h+) r-x.* #{Regexp.escape(interpreter)}$/)
    finish!("gcc", "-o", "decoy", fixture("decoy.c"))
    shell.tell("#{["./decoy", code[2].hex - code[1].hex, *files].shelljoin} &")
    shell.next_report
  end

  def assert_found_after(copy)
    shell = start("sh")
    daemon = serve(shell)
    yield daemon, shell
    assert_empty daemon.processes
    shell.tell("#{ruby_command("busy.rb", ruby: ruby_from(copy)).shelljoin} &")
    pid = shell.next_report

    refute_nil daemon.process(pid)
    daemon.await(pid)
    assert_busy_in "Acme::Billing::Invoice#total", daemon.profile("seconds=0.3").samples
  end
end
