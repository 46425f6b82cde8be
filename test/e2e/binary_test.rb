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
end
