# Rails is installed for one fixture, and its plugin would take over the reports.
ENV["MT_NO_PLUGINS"] = "1"
require "minitest/autorun"
require_relative "support/binomial"
require_relative "support/harness"

abort "The end-to-end tests load BPF programs: run them as root." unless Process.euid.zero?

# A background job ignores SIGINT, and so would every process that the tests start.
trap("INT") { raise Interrupt }

class EndToEndTest < Minitest::Test
  include Harness

  SANITIZER_REPORT = /ERROR: \w+Sanitizer|runtime error:|-CRITICAL \*\*/

  # Every daemon gets to exit by itself, or a crash or a leak in it would go unseen.
  def serve(...) = super.tap { |daemon| daemons << daemon }
  def daemons = @daemons ||= []

  def before_setup
    super
    @stolen_before = Procfs.stolen_seconds
  end

  def teardown
    daemons.map(&:child).each do |child|
      child.signal_group("TERM") if child.running?
      assert_exit 0, child
    end
    children.each { |child| flunk child.to_s if child.stderr.scrub.match?(SANITIZER_REPORT) }
  ensure
    clean_up
  end

  def note(text) = puts("\n#{self.class}: #{text}")

  def in_parallel(items, &work) = items.map { |item| Thread.new(item, &work) }.map(&:value)

  def assert_exit(expected, child)
    assert_equal expected, child.wait.exitstatus, -> { "#{child.status} from #{child}" }
  end

  # `part` is the `expected` share of `whole`, within sampling error. What `whole` has beyond the `charged`
  # CPU seconds may be stolen time, and what it lacks may be a `gap`; either may all be in or outside `part`.
  def assert_share(expected, part, whole, charged: whole.seconds / 2, gap: 0)
    assert_operator whole.total, :>=, 100, "too few samples to judge a share"
    excess = (whole.seconds - charged).clamp(-gap, stolen_seconds) / whole.seconds
    shares = [0, excess].map { |inside| (expected * (1 - excess) + inside).clamp(0, 1) }
    least, most = shares.sort.map { |share| Binomial.range(whole.total, share) }
    assert_includes least.begin..most.end, part.total, -> { "expected #{(100 * expected).round(1)}% of #{whole}" }
  end

  # `samples` add up to CPU seconds in the range `charged`, within the fraction `margin`.
  def assert_cpu_seconds(charged, samples, margin)
    least, most = charged.minmax
    assert_includes (1 - margin) * least..(1 + margin) * most + stolen_seconds, samples.seconds
  end

  # A virtual CPU may stall with no timer firing and no steal reported, and the kernel charges that time
  # too. So this only shows that samples are not dropped wholesale; split_test.rb checks the total.
  def assert_most_sampled(charged, samples)
    assert_operator samples.seconds, :>, 0.6 * charged, -> { "time is missing from #{samples}" }
  end

  def stolen_seconds = Procfs.stolen_seconds - @stolen_before

  # For a fork. While the kernel copies a page that it has written to, that page cannot be read.
  def without_faults(samples)
    faulting = ->(sample) { sample.labels["mode"] == "kernel" && sample.has?("(unknown)") }
    assert_operator samples.where(&faulting).total, :<=, 0.02 * samples.total, -> { "unnamed in #{samples}" }
    samples.where { |sample| !faulting[sample] }
  end

  # For a target that does nothing but run the named method.
  def assert_busy_in(name, samples)
    assert_operator samples.through(name).total, :>, samples.total / 2,
                    -> { "expected #{name} in #{samples}" }
  end
end
