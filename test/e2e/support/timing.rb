require_relative "binomial"
require_relative "procfs"
require_relative "stall_watch"

# Compares samples with a program's clocks, allowing for what a hypervisor did during the test. Time that
# it stole may be sampled, though no CPU clock counts it. A stall is never sampled, though clocks may count it.
module Timing
  # Of the seconds that are compared, the most that is allowed for stalls, and again for steal.
  MAX_ALLOWANCE = 0.1
  FLOOR = 0.9

  Allowance = Struct.new(:stalled, :stolen) do
    # How far `sampled` seconds are from `charged` ones, as far as this explains it.
    def excess(sampled, charged) = (sampled - charged).clamp(-stalled, stolen)
  end

  def before_setup
    super
    @stolen_before = Procfs.stolen_seconds
    @stalls = StallWatch.new
  end

  def after_teardown
    @stalls&.close
    super
  end

  # For a profile that was taken in another PID namespace, whose pids mean nothing here.
  def allow_for_every_process = @pids_differ = true

  # The block makes assertions about `seconds` of time, given an Allowance. If they hold only with one
  # beyond the cap, the machine was too unsteady to judge by, and the test is skipped. CPU samples are
  # lost only to the stalls of their own `pids`.
  def with_allowance(seconds, pids: nil)
    measured = Allowance.new(@stalls.seconds((pids unless @pids_differ)), Procfs.stolen_seconds - @stolen_before)
    begin
      yield Allowance.new(*measured.map { |amount| [amount, MAX_ALLOWANCE * seconds].min })
    rescue Minitest::Assertion => e
      yield measured
      skip format("CPUs stalled for %.3f s and lost %.3f s to steal, which is over %d%% of the %.3f s compared: %s",
                  *measured, 100 * MAX_ALLOWANCE, seconds, e.message.lines.first.chomp)
    end
  end

  # `part` is the `expected` share of `whole`, within sampling error. An excess may be all in or all outside `part`.
  def assert_share(expected, part, whole, charged: nil)
    assert_operator whole.total, :>=, 100, "too few samples to judge a share"
    with_allowance(whole.seconds, pids: charged && whole.pids) do |allowed|
      # Without a clock's figure, any excess within the allowance is possible.
      excesses = charged ? [allowed.excess(whole.seconds, charged)] : [-allowed.stalled, allowed.stolen]
      shares = excesses.map { |seconds| seconds / whole.seconds }.flat_map do |excess|
        [0, excess].map { |inside| (expected * (1 - excess) + inside).clamp(0, 1) }
      end
      least, most = shares.minmax.map { |share| Binomial.range(whole.total, share) }
      assert_includes least.begin..most.end, part.total, -> { "expected #{(100 * expected).round(1)}% of #{whole}" }
    end
  end

  # `samples` add up to CPU seconds in the range `charged`, within the fraction `margin`.
  def assert_cpu_seconds(charged, samples, margin)
    least, most = charged.minmax
    with_allowance(least, pids: samples.pids) do |allowed|
      assert_includes (1 - margin) * (least - allowed.stalled)..(1 + margin) * most + allowed.stolen, samples.seconds
    end
  end

  # For runs too short for a close total, which split_test.rb checks.
  def assert_most_sampled(charged, samples)
    with_allowance(charged, pids: samples.pids) do |allowed|
      assert_operator samples.seconds, :>, FLOOR * (charged - allowed.stalled), -> { "time is missing from #{samples}" }
    end
  end
end
