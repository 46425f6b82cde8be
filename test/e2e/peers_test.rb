require "time"
require_relative "helper"
require_relative "support/network_namespace"
require_relative "support/pushing"

# Real servers, from the variables PYROSCOPE and PARCA. Each runs with the daemon in a network
# namespace that has only loopback, with whatever would call out turned off.
class PeersTest < EndToEndTest
  include Pushing

  PYROSCOPE_URL = "http://127.0.0.1:4040".freeze
  PYROSCOPE_FLAGS = [
    *%w[server.http-listen-address server.grpc-listen-address memberlist.bind-addr memberlist.advertise-addr
        ingester.lifecycler.addr segment-writer.lifecycler.addr query-frontend.instance-addr
        compactor.ring.instance-addr distributor.ring.instance-addr overrides-exporter.ring.instance-addr
        query-scheduler.ring.instance-addr store-gateway.sharding-ring.instance-addr].map { "-#{_1}=127.0.0.1" },
    *%w[metastore.raft.bind-address metastore.raft.advertise-address].map { "-#{_1}=127.0.0.1:9099" },
    *%w[metastore.address query-backend.address].map { "-#{_1}=127.0.0.1:9095" },
    *%w[ingester metastore segment-writer].map { "-#{_1}.min-ready-duration=0s" },
    *%w[-usage-stats.enabled=false -self-profiling.disable-push=true -symbolizer.enabled=false
        -symbolizer.debuginfod-url= -log.level=warn],
    # In its default, v1-v2-dual, 2.0.0 takes the profiles but sends queries to the empty v1 store.
    "-architecture.storage=v2"
  ].freeze
  PYROSCOPE_TYPES = { "cpu" => "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
                      "wall" => "wall:wall:nanoseconds:wall:nanoseconds" }.freeze
  PARCA_URL = "http://127.0.0.1:7070".freeze
  PARCA_CONFIGURATION = "#{ROOT}/deploy/scrape/parca-static.yaml".freeze
  PARCA_FLAGS = %w[--http-address=127.0.0.1:7070 --debuginfod-upstream-servers= --profile-share-server=127.0.0.1:7070
                   --debuginfo-cache-dir=.].freeze

  def test_two_services_are_queried_back_from_pyroscope
    start_peer("PYROSCOPE", PYROSCOPE_FLAGS, "#{PYROSCOPE_URL}/ready")
    targets = [start_service("shop", "busy.rb"), *Array.new(3) { start_service("maze", "maze.rb") }]
    daemon = serve_pushing(PYROSCOPE_URL, *targets, rate: 3000, flags: %w[--always wall --label env=test], prefix: host.prefix)
    await_split(daemon)
    targets.each(&:kill)
    await_last_push(daemon)

    assert_equal [0], metrics(daemon).select { |series, _| series.include?("push_dropped") }.values.uniq, daemon.child.to_s
    PYROSCOPE_TYPES.each do |type, id|
      by_service = kept(daemon, type).by_label("service")
      assert_equal %w[maze shop], by_service.keys.sort
      by_service.each do |service, samples|
        graph = from_pyroscope(id, %({service_name="#{service}",env="test"}))
        note "#{service} #{type}: #{samples.seconds} s kept, #{graph["total"].to_i / 1e9} s in Pyroscope"
        assert_equal samples.seconds, graph["total"].to_i / 1e9
        assert_equal(service == "shop", graph["names"].include?("Acme::Billing::Invoice#total"), graph["names"].first(9).inspect)
      end
    end
  end

  def test_parca_scrapes_with_the_shipped_configuration
    start_parca(File.read(PARCA_CONFIGURATION))
    samples = poll("a scrape") { from_parca('{job="rbloupe"}') }

    assert_equal [true, true], [/Invoice#total/, /Object#leaf/].map { samples.through(_1).any? }, samples.to_s
    targets = JSON.parse(fetch("#{PARCA_URL}/api/targets")).dig("targets", "rbloupe", "targets")
    assert_equal([["HEALTH_GOOD", ""]], targets.map { _1.values_at("health", "lastError") })
    note "#{samples.seconds} s in Parca"
  end

  def test_parca_tells_a_service_apart_by_the_filtered_target
    start_parca(File.read(PARCA_CONFIGURATION).sub(/^ *- targets: .*\n/, "").sub("# - {targets", "- {targets"))
    samples = poll("a scrape") { from_parca('{service="web"}') }

    assert_busy_in(/Invoice#total/, samples)
    assert_empty samples.through(/Object#leaf/).to_a
  end

  private

  def program(variable) = File.expand_path(ENV.fetch(variable) { skip "#{variable} does not name that server's program" })

  def host
    @host ||= begin
      obstacle = NetworkNamespace.obstacle(self) || ("the peers' tests need curl" unless which("curl"))
      obstacle ? skip(obstacle) : NetworkNamespace.new(self)
    end
  end

  def start_peer(variable, flags, ready_url)
    path = program(variable)
    peer = start(*host.prefix, path, *flags, unsetenv_others: true, env: ENV.slice("PATH"))
    peer.wait_for("readiness") { fetch(ready_url) || !sleep(0.5) }
    listeners = finish!(*host.prefix, "ss", "-Hlntu").stdout.lines.map { _1.split[4] }
    assert_empty listeners.grep_v(/\A127\.0\.0\.1:/)
  end

  def start_parca(configuration)
    program("PARCA")
    daemon = serve(start_service("web", "busy.rb"), start_service("jobs", "deep.rb", 5), rate: 99, prefix: host.prefix)
    File.write(scratch("parca.yaml"), configuration.gsub("127.0.0.1:9090", "127.0.0.1:#{daemon.port}"))
    start_peer("PARCA", [*PARCA_FLAGS, "--config-path=parca.yaml"], "#{PARCA_URL}/api/targets")
  end

  # The body, or nil.
  def fetch(url, *options)
    client = finish(*host.prefix, "curl", "-sS", "--fail", "--noproxy", "*", *options, url)
    client.stdout if client.status.success?
  end

  def poll(what) = Patience.wait_for(what) { yield || !sleep(0.5) }
  def metrics(daemon) = fetch(daemon.url("/metrics")).scan(/^(rbloupe_push\S+) (\d+)$/).to_h.transform_values(&:to_i)

  # The maze's samples differ, and its stacks are deep.
  def await_split(daemon)
    sizes = -> { window_files(daemon).map { |path| Zlib.gunzip(File.binread(path)).bytesize } }
    poll(-> { "a window too large for one request in #{sizes.call} of #{daemon.child}" }) { sizes.call.any? { _1 > 2_000_000 } }
  end

  def await_last_push(daemon)
    now_ms = Time.now.to_f * 1000
    poll("the last window") { window_files(daemon, "wall").any? { _1[/10s-\d+-(\d+)/, 1].to_i > now_ms } }
    2.times { poll("an empty backlog") { sleep(1) && metrics(daemon)["rbloupe_push_backlog_bytes"].zero? } }
  end

  def from_pyroscope(type, selector)
    now_ms = Time.now.to_i * 1000
    query = { profileTypeID: type, labelSelector: selector, start: now_ms - 600_000, end: now_ms + 60_000, maxNodes: 64 }
    JSON.parse(fetch("#{PYROSCOPE_URL}/querier.v1.QuerierService/SelectMergeStacktraces",
                     "-H", "Content-Type: application/json", "--data", JSON.generate(query))).fetch("flamegraph")
  end

  # Nil if there are none.
  def from_parca(selector)
    query = URI.encode_www_form("mode" => "MODE_MERGE", "report_type" => "REPORT_TYPE_PPROF",
                                "merge.query" => "process_cpu:samples:count:cpu:nanoseconds:delta#{selector}",
                                "merge.start" => (Time.now - 600).utc.iso8601, "merge.end" => (Time.now + 60).utc.iso8601)
    reply = fetch("#{PARCA_URL}/api/profiles/query?#{query}") or return
    Pprof.new(JSON.parse(reply).fetch("pprof").unpack1("m")).samples.then { _1 if _1.any? }
  end
end
