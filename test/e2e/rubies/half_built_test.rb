require_relative "../support/binomial"
require_relative "../support/tiny_calls"
require_relative "case_helper"

class HalfBuiltTest < CaseTest
  include TinyCalls

  # Before 3.4 a frame is visible before it is filled in, which a tick inside another interrupt can see.
  SLIP = 2.5e-4

  def test_a_loop_of_tiny_calls_has_only_possible_stacks
    samples, ledger = run_case("tiny_calls", 2, rate: 9973)
    in_loop = in_tiny_calls(samples)
    wrong = impossible_among(in_loop)
    note "Ruby #{ruby_version}: #{wrong.total} of #{in_loop.total} stacks are impossible"

    assert_operator wrong.total, :<=, ruby_since?("3.4") ? 0 : Binomial.range(in_loop.total, SLIP).max, listing_of(wrong)
    assert_empty LEAVES - in_loop.map { |sample| sample.names.drop(3) }, "some calls were never seen"
    seconds = ledger.values.sum { |entry| entry["seconds"] }
    assert_share ledger["left"]["seconds"] / seconds, in_loop.through("Left#run"), in_loop, charged: seconds
    assert_most_sampled seconds, in_loop
  end
end
