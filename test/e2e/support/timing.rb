require_relative "binomial"
require_relative "procfs"
require_relative "stall_watch"

# Compares samples with a program's clocks, allowing for what a hypervisor did during the test. Time that
# it stole may be sampled, though no CPU clock counts it. A stall is never sampled, though clocks may count it.
module Timing
  def before_setup
    super
    @stolen_before = Procfs.stolen_seconds
    @stalls = StallWatch.new
  end

  def after_teardown
    @stalls&.close
    super
  end

  def stolen_seconds = Procfs.stolen_seconds - @stolen_before
  def stalled_seconds = @stalls.seconds

  # How far the samples are from the `charged` CPU seconds, as far as the hypervisor and `lost` seconds explain it.
  def explained_excess(samples, charged, lost: 0) = (samples.seconds - charged).clamp(possible_excess(lost))

  # `part` is the `expected` share of `whole`, within sampling error. An excess may be all in or all outside `part`.
  def assert_share(expected, part, whole, charged: nil, lost: 0)
    assert_operator whole.total, :>=, 100, "too few samples to judge a share"
    possible = possible_excess(lost)
    # Without a clock's figure, allow for anything from half to twice the sampled time.
    clocks = charged ? [charged] : [whole.seconds / 2, whole.seconds * 2]
    shares = clocks.flat_map do |seconds|
      excess = (whole.seconds - seconds).clamp(possible) / whole.seconds
      [0, excess].map { |inside| (expected * (1 - excess) + inside).clamp(0, 1) }
    end
    least, most = shares.minmax.map { |share| Binomial.range(whole.total, share) }
    assert_includes least.begin..most.end, part.total, -> { "expected #{(100 * expected).round(1)}% of #{whole}" }
  end

  # `samples` add up to CPU seconds in the range `charged`, within the fraction `margin`.
  def assert_cpu_seconds(charged, samples, margin, stalled: stalled_seconds)
    least, most = charged.minmax
    assert_includes (1 - margin) * (least - stalled)..(1 + margin) * most + stolen_seconds, samples.seconds
  end

  # For runs too short for a close total, which split_test.rb checks.
  def assert_most_sampled(charged, samples)
    assert_operator samples.seconds, :>, 0.6 * (charged - stalled_seconds), -> { "time is missing from #{samples}" }
  end

  private

  def possible_excess(lost) = (-stalled_seconds - lost..stolen_seconds)
end
