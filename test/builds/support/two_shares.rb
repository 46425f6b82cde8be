require_relative "../../e2e/support/timing"

# What must hold for a process that runs the fixture two_shares.rb, however it was built or confined.
module TwoShares
  include Timing

  FIXTURE = "two_shares.rb".freeze
  SAMPLES = 500
  HANDOVERS = ["<main>", "block in <main>"].product(%w[Thread::Queue#pop Thread::Queue#push]).freeze

  # `pid` is the one that the daemon sees.
  def assert_two_shares(daemon, pid)
    entry = daemon.await(pid)
    samples = Samples.new
    Patience.wait_for(-> { "#{SAMPLES} samples of #{pid}, beyond #{samples}" }) do
      (samples += daemon.profile("seconds=0.3&pid=#{pid}").samples.where { |sample| !handover?(sample) }).total >= SAMPLES
    end
    major = under(samples, "<main>", "Shares.major", "Shares.burn")
    minor = under(samples, "block in <main>", "Shares.minor", "Shares.burn")

    assert_operator (major + minor).total, :>, 0.9 * samples.total, -> { "wrong stacks in #{samples}" }
    assert_share 0.7, major, major + minor
    assert_equal ["helper"], minor.label_values("thread")
    refute_includes major.label_values("thread"), "helper"
    assert_equal [FIXTURE], major.map { |sample| File.basename(sample.frames[2].file) }.uniq
    assert samples.through("Process.clock_gettime").any?, -> { "no C method is named in #{samples}" }
    assert_equal [pid], samples.pids
    entry
  end

  # Before 3.3, a thread that waits for another spins until that one gets a CPU, however long it takes.
  def handover?(sample) = HANDOVERS.include?(sample.names)
  def under(samples, *root) = samples.where { |sample| sample.names.first(root.size) == root }
end
