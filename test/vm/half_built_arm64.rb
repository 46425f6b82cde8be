require_relative "../e2e/helper"
require_relative "../e2e/support/tiny_calls"

# Of Debian's Rubies for arm64, 2.7 publishes a frame before it fills it in, and 3.1 and 3.3 do not.
# This can fail only under VM_INTERRUPT_ANYWHERE, which is slower, so it takes a guest of its own.
class HalfBuiltArm64Test < EndToEndTest
  include TinyCalls

  def test_a_loop_of_tiny_calls_has_only_possible_stacks
    target = start(*ruby_command("cases/tiny_calls.rb", 3600, ruby: ["ruby2.7"]))
    samples = Samples.new
    # A tick inside another interrupt has no registers to go by.
    Patience.wait_for("1,000 samples") do
      more = record("--pid", target.pid, "--rate", 199, "--duration", 7).first.samples
      (samples += in_tiny_calls(more).where { _1.labels["mode"] != "kernel" }).total >= 1000
    end
    wrong = impossible_among(samples)
    note "#{wrong.total} of #{samples.total} stacks are impossible"

    assert_equal 0, wrong.total, listing_of(wrong)
    assert_empty LEAVES - samples.map { _1.names.drop(3) }, "some calls were never seen"
  end
end
