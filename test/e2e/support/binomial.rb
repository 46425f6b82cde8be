# Sampling error by calculation, so that no test needs a retry or a guessed margin.
module Binomial
  FALSE_ALARM = 1e-6
  TIMERS_PER_CPU = 2

  # The counts that `trials` draws at `share` give in all but FALSE_ALARM of runs.
  def self.range(trials, share)
    return (trials * share).round..(trials * share).round unless share.between?(1e-12, 1 - 1e-12)

    first_likely(trials, share)..(trials - first_likely(trials, 1 - share))
  end

  # How many samples a thread that is on a CPU in `turns` stretches may fall short by. Each timer gets
  # each stretch right to within one sample, so this is Hoeffding's bound.
  def self.shortfall(turns) = Math.sqrt(TIMERS_PER_CPU * turns * -Math.log(FALSE_ALARM) / 2)

  def self.first_likely(trials, share)
    tail = 0
    (0..trials).find { |hits| (tail += probability(trials, share, hits)) > FALSE_ALARM / 2 }
  end

  def self.probability(trials, share, hits)
    misses = trials - hits
    ways = Math.lgamma(trials + 1)[0] - Math.lgamma(hits + 1)[0] - Math.lgamma(misses + 1)[0]
    Math.exp(ways + hits * Math.log(share) + misses * Math.log(1 - share))
  end
end
