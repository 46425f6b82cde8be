require_relative "../e2e/rubies/chain_test"
require_relative "support/interpreter"
require_relative "support/two_shares"

# A release newer than the tables, whose structures have not changed: the Ruby under test, which
# must be the last of its major version, claims the next minor one. Inherits the chain test.
class NewerFitTest < ChainTest
  include Interpreter
  include TwoShares

  def setup
    @real = ruby_version[/\d+\.\d+/]
    @claimed = @real.succ
    @ruby = ruby_from(interpreter_claiming(@claimed))
  end

  def ruby_command(name, *args, **) = super(name, *args, ruby: @ruby)

  def test_it_is_profiled_with_a_caveat
    target = start_target(FIXTURE)
    entry = assert_two_shares(serve(target, rate: 1999), target.pid)

    assert_match(/\A#{@claimed}\./, entry["ruby"])
    assert_match(/#{@claimed} is newer.* layout of #{@real}/, entry["reason"])
    assert_equal ["cpu"], entry["types"] & ["cpu"]
    assert_match(/^ +warn +layout +#{@real}.*newer/, finish!(RBLOUPE, "doctor", "--pid", target.pid).stdout)
  end
end
