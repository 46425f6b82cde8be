# Rails is installed for one fixture, and its plugin would take over the reports.
ENV["MT_NO_PLUGINS"] = "1"
require "minitest/autorun"
require_relative "support/harness"

abort "The end-to-end tests load BPF programs: run them as root." unless Process.euid.zero?

# A background job ignores SIGINT, and so would every process that the tests start.
trap("INT") { raise Interrupt }

class EndToEndTest < Minitest::Test
  include Harness

  SANITIZER_REPORT = /ERROR: \w+Sanitizer|runtime error:|-CRITICAL \*\*/

  class << self
    # What the tests of a class share, and the harness that ends it after the last of them.
    def shared = @shared ||= {}
    def harness = @harness ||= Object.new.extend(Harness)

    def run(...)
      super
    ensure
      shared.clear
      harness.clean_up
    end
  end

  # Every daemon gets to exit by itself, or a crash or a leak in it would go unseen.
  def serve(...) = super.tap { |daemon| daemons << daemon }
  def daemons = @daemons ||= []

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
