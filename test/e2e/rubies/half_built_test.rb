require_relative "../support/binomial"
require_relative "case_helper"

class HalfBuiltTest < CaseTest
  # Before 3.4 a frame is visible before it is filled in, which a tick inside another interrupt can see.
  SLIP = 2.5e-4
  LEAVES = [
    "Left#run > Left#call_a > Left#a", "Left#run > Left#call_b > Left#b",
    "Left#run > Left#native > Kernel#itself", "Left#run > Left#native > Kernel#hash",
    "Left#run > Left#blocks > Left#around > block in Left#blocks > Left#a",
    "Right#run > Right#call_c > Right#c", "Right#run > Right#call_d > Right#d",
    "Right#run > Right#native > Symbol#to_proc",
    "Right#run > Right#native > Array#each > block in Right#native > Right#d",
    "Right#run > Right#blocks > Right#around > block in Right#blocks"
  ].map { |stack| stack.split(" > ") }.freeze

  def test_a_loop_of_tiny_calls_has_only_possible_stacks
    samples, ledger = run_case("tiny_calls", 2, rate: 9973)
    in_loop = samples.through(/\A(Left|Right)#run\z/)
    possible = possible_stacks
    wrong = in_loop.where { |sample| !possible.include?(sample.frames.drop(3)) }
    note "Ruby #{ruby_version}: #{wrong.total} of #{in_loop.total} stacks are impossible"

    assert_operator wrong.total, :<=, ruby_since?("3.4") ? 0 : Binomial.range(in_loop.total, SLIP).max,
                    wrong.heaviest(8).map { |s| "#{s.count} #{s.frames.drop(3).join(" > ")}" }.join("\n")
    assert_empty LEAVES - in_loop.map { |sample| sample.names.drop(3) }, "some calls were never seen"
    seconds = ledger.values.sum { |entry| entry["seconds"] }
    assert_share ledger["left"]["seconds"] / seconds, in_loop.through("Left#run"), in_loop, charged: seconds
    assert_most_sampled seconds, in_loop
  end

  private

  def possible_stacks
    LEAVES.flat_map { |names| (1..names.size).map { |depth| names.first(depth).map { |name| frame(name) } } }
  end

  def frame(name)
    owner, method = name.match(/(Left|Right)#(\w+)/)&.captures
    return Frame.new(name, "<cfunc>", 0) unless owner

    path = fixture("cases/tiny_calls.rb")
    Frame.new(name, path, File.read(path)[/.*^class #{owner}$.*?def #{method}\b/m].lines.size)
  end
end
