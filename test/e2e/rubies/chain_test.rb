require_relative "../helper"
require_relative "../support/chains"

# Random call chains: samples must equal the program's own backtrace in every name, file and line.
class ChainTest < EndToEndTest
  include Chains

  SEED = Integer(ENV.fetch("CHAIN_SEED", 1))
  SAMPLES = 5000
  RATE = 3001
  GOAL = 0.999

  # Each process stays in one leaf, so there is one right answer for it and every sample counts.
  def test_parked_chains
    target, accounts, stacks = start_chains("parked", 48, SEED)
    by_pid = accounts.map { |account| account["pid"].to_s }.zip(stacks).to_h
    samples = record_at_least(SAMPLES, pid: target.pid, rate: RATE)

    assert_true_stacks("parked", samples) { |sample| by_pid.fetch(sample.labels["pid"], []) }
    assert_empty by_pid.keys - samples.label_values("pid"), "some chains were never sampled"
  end

  # One process reuses its stack and heap for chain after chain, which a stale cache gets wrong.
  # Only a sample on its way between two leaves is let off, and only if all its frames have names.
  def test_moving_chains
    target, _, stacks = start_chains("moving", 160, SEED + 1)
    by_leaf = stacks.to_h { |frames| [frames.last.name, frames] }
    samples = record_at_least(SAMPLES, pid: target.pid, rate: RATE, window: 2)
    counted = samples.where { |sample| by_leaf.key?(leaf_of(sample)) || sample.has?("(unknown)") }

    assert_true_stacks("moving", counted) { |sample| by_leaf.fetch(leaf_of(sample), []) }
    assert_operator counted.total, :>, 0.9 * samples.total,
                    "nearly all time is spent in leaves, but they are missing from #{samples}"
  end

  private

  # Frames that a leaf's loop may have on top of it.
  def operators = []
  def leaf_of(sample) = (sample.names - operators.map(&:name)).last

  def assert_true_stacks(mode, samples, &expected)
    wrong = samples.where { |sample| sample.frames != expected.call(sample) }
    share = 1 - wrong.total.fdiv(samples.total)
    note format("Ruby %s, CHAIN_SEED=%d, %s: %.3f%% of %d samples match",
                ruby_version, SEED, mode, 100 * share, samples.total)
    wrong.heaviest(5).each { |sample| puts difference(sample, expected.call(sample)) }
    assert_operator share, :>=, GOAL
  end
end
