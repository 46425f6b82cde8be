require_relative "backtrace"
require_relative "chain_generator"

# Runs generated call chains under fixtures/chains.rb, and compares samples with their backtraces.
module Chains
  def start_chains(mode, count, seed)
    program = scratch("generated.rb")
    File.write(program, ChainGenerator.new(seed).program(count))
    traces = finish!(*ruby_command("chains.rb", program, "traced")).next_report
    target = start(*ruby_command("chains.rb", program, mode))
    accounts = target.next_report
    modern = Gem::Version.new(ruby_version) >= Gem::Version.new("3.4")
    stacks = accounts.zip(traces).map do |account, calls|
      Backtrace.frames(account["backtrace"], calls, labels_have_owners: modern)
    end
    [target, accounts, stacks]
  end

  def difference(sample, expected)
    actual = sample.frames
    at = sample.names.index("(unknown)") || (0..).find { |index| actual[index] != expected[index] }
    <<~TEXT
      #{sample.count} samples of #{actual.size} frames (Ruby has #{expected.size}) differ at #{at}:
        after    #{actual[at - 1] if at > 0}
        rbloupe  #{actual[at, 2].join(" > ")}
        Ruby     #{expected[at, 2]&.join(" > ")}
    TEXT
  end
end
