require_relative "../e2e/helper"
require_relative "../e2e/support/memory_limit"
require_relative "../e2e/support/push_receiver"
require_relative "../e2e/support/pushing"
require_relative "../e2e/support/serving"
require_relative "support/clients"
require_relative "support/readings"
require_relative "support/shop"

# Everything at once, for SOAK_MINUTES and under the shipped limits on memory: targets that churn, a
# server that is deployed over and over, unruly clients of every reader, and a daemon that is stopped
# and resumed.
class SoakTest < EndToEndTest
  include MemoryLimit
  include Pushing
  include Serving

  SECONDS = 60 * Float(ENV.fetch("SOAK_MINUTES", 20))
  LOG = "#{ROOT}/build/soak.tsv".freeze
  MAX_MEMORY = File.read("#{ROOT}/deploy/systemd/rbloupe.default")[/RBLOUPE_MAX_MEMORY=(\d+)MiB/, 1].to_i
  UNIT_LIMIT = File.read("#{ROOT}/deploy/systemd/rbloupe.service.in")[/^MemoryMax=(\d+)M$/, 1].to_i
  ROUNDS_A_SECOND = { "forks" => 20, "evals" => 50, "threads" => 25, "loads" => 5 }.freeze
  CLIENTS = 30
  CLIENT_REST = 20.0
  # What each may gain over the second half, however long that is. So a longer run finds a slower leak.
  MAX_RISE = { used: 1.5, resident: 4, descriptors: 20, threads: 12 }.freeze
  # No range of the past is over two minutes long, so that replies soon stop growing.
  PATHS = %w[/profile?seconds=2 /profile?seconds=9&format=collapsed /profile?seconds=3&type=wall
             /profile?seconds=4&type=exceptions /profile?seconds=3&native=1 /profile?seconds=5&format=firefox
             /profile?seconds=4&type=alloc /profile?seconds=5&type=gc&format=summary /profile?seconds=4&type=rss
             /profile?seconds=6&type=retained&service=loads /profile?seconds=3&type=require
             /profile?type=heap&service=loads /profile?type=heap&seconds=3&service=evals&format=summary
             /profile?seconds=2&keep=1&format=flamegraph /debug/pprof/profile?seconds=5
             /profile?last=20s&format=summary /profile?last=2m /profile?last=1m&type=wall&by=state&format=summary
             /profile?last=30s&base_from=-90s&base_to=-60s&format=flamegraph
             /profile?last=2m&service=shop&base_version=v0&format=summary
             /requests?last=2m /requests?last=1m&format=text /coverage /coverage?service=shop&format=lcov
             /timeline?last=2m /timeline?last=2m&figure=resident /processes /metrics].freeze

  def test_memory_and_descriptors_stay_flat_and_no_target_is_harmed
    @began = Patience.now
    targets = ROUNDS_A_SECOND.to_h { |kind, rate| [kind, start_service(kind, "churn.rb", kind, rate)] }
    deployer = start_target("deployer.rb")
    @shop = Shop.new(deployer, start_upstream)
    @daemon = start_daemon(*targets.values, deployer)
    snapshots = ["/snapshot?pid=#{targets["threads"].pid}", "/snapshot?pid=#{deployer.pid}&format=json"]
    soak(PATHS + snapshots)

    report
    assert_flat
    assert_operator @readings.peak, :<=, UNIT_LIMIT, "MiB with workers and BPF maps"
    assert_peak_within MAX_MEMORY * MIB, @daemon
    assert_answered PATHS + snapshots
    assert_at_work
    targets.each { |kind, target| assert_unharmed kind, target }
  end

  def clean_up
    @clients&.stop
    @receiver&.close
    super
  end

  private

  # The receiver turns some profiles away, so that they are tried again.
  def start_daemon(*targets)
    @receiver = PushReceiver.new { |_, earlier| earlier % 20 == 5 ? 503 : 200 }
    flags = ["--max-memory", "#{MAX_MEMORY}MiB", "--always", "cpu,wall"]
    serve_pushing(@receiver.url, *targets, rate: nil, flags: flags, prefix: memory_limit(UNIT_LIMIT * MIB).prefix)
      .tap { |daemon| targets.each { daemon.await(_1.pid) } }
  end

  def soak(paths)
    deadline = Patience.now + SECONDS
    @readings = Readings.new(@daemon, LOG)
    @clients = Clients.new(@daemon, paths, count: CLIENTS, rest: CLIENT_REST, deadline: deadline)
    traffic = Thread.new { @shop.serve_until(deadline) }
    watch(deadline)
    @cores = { "all" => Process.pid, "the daemon" => @daemon.child.pid }
             .transform_values { (Procfs.family_cpu_seconds(_1) / SECONDS).round(2) }
    [@clients, traffic].each(&:join)
  end

  # Stops the daemon for 3 s in about every 30.
  def watch(deadline)
    (1..27).cycle do |turn|
      break if Patience.now > deadline

      flunk "#{@daemon.child.status} from #{@daemon.child}" unless @daemon.child.running?
      @readings.take
      @receiver.requests.clear if @receiver.requests.size > 100
      turn == 27 ? pause(3) : sleep(1)
    end
  end

  def pause(seconds)
    @daemon.child.signal("STOP")
    sleep seconds
  ensure
    @daemon.child.signal("CONT")
  end

  # All of it comes before the first assertion, so that a failure hides no figure.
  def report
    Readings::FIGURES.each do |figure, what|
      note "#{what}, by eighth: #{@readings.by_eighth(figure).map { _1.round(1) }}; " \
           "#{format("%+.2f", @readings.slope(figure))} an hour in the second half"
    end
    note "at most #{@readings.peak.round} MiB of #{UNIT_LIMIT} with workers and BPF maps; cores: #{@cores}"
    note "replies: #{@clients.replies.map(&:status).tally}, #{@clients.replies.count(&:is_slow)} of them slow; " \
         "#{@readings.count} readings and #{@readings.missed} missed; the shop served #{@shop.served}"
    note "refused: #{@clients.replies.reject { _1.status == "200" }.map { "#{_1.status} #{_1.path}" }.tally}"
    note counters.to_s
    note "the daemon said: #{@daemon.child.stderr.lines(chomp: true).tally.first(20).to_h}"
  end

  def counters
    @daemon.metrics.select { |name, count| name.match?(/\Arbloupe_(samples|push|memory|history)\w*_total/) && count.positive? }
           .transform_values(&:to_i)
  end

  def assert_flat
    assert_operator @readings.missed, :<=, @readings.count / 20, "readings that were missed"
    MAX_RISE.each do |figure, limit|
      assert_operator @readings.slope(figure) * SECONDS / 2 / 3600, :<=, limit,
                      "the second half's rise in #{Readings::FIGURES[figure]}"
    end
  end

  # A reader that is mostly refused has not been soaked.
  def assert_answered(paths)
    assert_empty @clients.replies.select(&:fault).first(10)
    paths.each do |path|
      statuses = @clients.replies.select { _1.path == path }.map(&:status)
      assert_operator statuses.count("200"), :>, statuses.size / 2, "#{path}: #{statuses.tally}"
    end
  end

  # A fork that ends while the daemon is stopped cannot be named, and that must be counted.
  def assert_at_work
    slow = requests_of(@daemon)["slowest"].first

    refute_empty counters.keys.grep(/lost|unnamed/)
    assert_operator counters.fetch("rbloupe_push_sent_total"), :>=, SECONDS / 10
    assert_operator @daemon.profile("request=#{slow.fetch("id")}").samples.total, :>, 0
  end

  def assert_unharmed(kind, target)
    target.tell("end")
    rounds, wrong = target.next_report
    note "#{kind}: #{(rounds / (Patience.now - @began)).round} rounds a second"
    assert_equal 0, wrong
    assert_exit 0, target
    assert_empty target.stderr
  end
end
