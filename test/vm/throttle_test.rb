require_relative "guest"
require_relative "../e2e/support/binomial"
require_relative "../e2e/support/probing"

# With one sample allowed for each tick of the scheduler, perf stops the timers most of the time.
class ThrottleTest < GuestTest
  include Probing

  LIMIT = "/proc/sys/kernel/perf_event_max_sample_rate".freeze
  # Each of the two timers may still fire twice in a tick, which is 1,000 a second in all.
  RATE = 1999
  TICK = Process.clock_getres(Process::CLOCK_MONOTONIC_COARSE)

  def test_totals_and_shares_are_the_programs_own
    steady, bursty = targets = Array.new(2) { start_target("paced.rb") }
    daemon = serve(*targets, rate: RATE, flags: ["--data-dir", scratch("history")])
    targets.each { |target| daemon.await(target.pid) }
    used = throttled do
      in_parallel([[steady, 40, 0], [bursty, 2, 6]]) { |target, *pace| ask(target, "work", 3000, *pace) }
    end
    samples = daemon.profile("last=1h").samples

    targets.zip(used).each do |target, seconds|
      own = samples.labelled("pid", target.pid)
      note "#{own.seconds.round(3)} s sampled of #{seconds.round(3)} s, #{own.through("Object#major").total} of #{own.total}"
      # Only the time before a thread's first sample and after its last is in doubt.
      assert_in_delta seconds, own.seconds, 0.05 * seconds
      assert_in_delta own.seconds, own.total.fdiv(RATE), 0.001
    end
    assert_major_share samples.labelled("pid", steady.pid)
    assert_operator daemon.metrics.fetch("rbloupe_samples_total"), :<, 0.8 * samples.total, "nothing was throttled"
  end

  private

  def throttled
    before = File.read(LIMIT)
    File.write(LIMIT, 100)
    yield
  ensure
    File.write(LIMIT, before)
  end

  # There is about one real sample for each tick; half that leaves room for an emulator's late timers.
  def assert_major_share(samples)
    taken = (samples.seconds / TICK / 2).round
    major, minor = %w[major minor].map { |name| samples.through("Object##{name}").seconds }
    assert_includes Binomial.range(taken, 0.75), (taken * major / (major + minor)).round
  end
end
