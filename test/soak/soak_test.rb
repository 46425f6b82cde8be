require "socket"
require_relative "../e2e/helper"

# Everything at once, for SOAK_MINUTES: 100 forks, evals and rounds of threads a second, 50 unruly
# clients, and a daemon that is stopped and resumed.
class SoakTest < EndToEndTest
  SECONDS = 60 * Float(ENV.fetch("SOAK_MINUTES", 20))
  CLIENTS = 50
  REQUESTS = %w[/profile?seconds=2 /profile?seconds=9&format=collapsed /profile?seconds=3&type=wall
                /profile?seconds=4&type=exceptions /profile?seconds=3&native=1 /profile?seconds=5&format=firefox
                /profile?last=20s&format=summary /processes /metrics /timeline].freeze

  def test_memory_and_descriptors_stay_flat_and_no_target_is_harmed
    targets = %w[forks evals threads].map { |kind| start_target("churn.rb", kind) }
    daemon = serve(*targets, rate: nil)
    @end = now + SECONDS
    clients = Array.new(CLIENTS) { |seed| Thread.new { misbehave(daemon, Random.new(seed)) } }
    readings = watch(daemon)
    statuses = clients.flat_map(&:value).tally

    assert_equal ["200"], statuses.keys - ["422"]
    assert_flat "MB resident", readings.map(&:first), 1.25
    assert_flat "descriptors", readings.map(&:last), 1.25
    assert_losses_are_counted daemon
    targets.each { |target| assert_unharmed target }
    note "replies: #{statuses}"
  end

  private

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  # Returns the statuses of the replies that it waited for.
  def misbehave(daemon, random)
    statuses = []
    while now < @end
      path = REQUESTS.sample(random: random)
      manner = random.rand(4)
      next statuses << daemon.get(path).code.tap { sleep random.rand(8.0) } if manner > 1

      TCPSocket.open("127.0.0.1", daemon.port) do |socket|
        socket.write("GET #{path} HTTP/1.1\r\nHost: localhost\r\n", manner.zero? ? "" : "\r\n")
        sleep random.rand(manner.zero? ? 35.0 : 6.0)
      end
    end
    statuses
  end

  # Stops the daemon for 3 s in every 30. Returns its memory and descriptors, each second.
  def watch(daemon)
    pid = daemon.child.pid
    readings = []
    while now < @end
      readings << [File.read("/proc/#{pid}/status")[/^VmRSS:\s*(\d+)/, 1].to_i / 1000, Procfs.descriptors(pid).size]
      readings.size % 30 == 0 ? pause(daemon, 3) : sleep(1)
    end
    readings
  end

  def pause(daemon, seconds)
    daemon.child.signal("STOP")
    sleep seconds
  ensure
    daemon.child.signal("CONT")
  end

  # The first quarter is for caches to fill.
  def assert_flat(what, readings, tolerance)
    medians = readings.each_slice(readings.size.fdiv(4).ceil).map { |part| part.sort[part.size / 2] }
    note "#{what}, by quarter: #{medians}; at most #{readings.max}"
    assert_operator medians.last, :<=, tolerance * medians[1], what
  end

  # A fork that ends while the daemon is stopped cannot be named.
  def assert_losses_are_counted(daemon)
    counts = daemon.metrics.select { |name, count| name.start_with?("rbloupe_samples") && count.positive? }
    note counts.transform_values(&:to_i).to_s
    assert_operator counts.keys.grep(/lost|unnamed/).size, :>, 0
  end

  def assert_unharmed(target)
    target.tell("end")
    rounds, wrong = target.next_report
    note "#{(rounds / SECONDS).round} rounds a second"
    assert_equal 0, wrong
    assert_exit 0, target
    assert_empty target.stderr
  end
end
