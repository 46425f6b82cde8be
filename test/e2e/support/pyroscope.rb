require "json"

# A real Pyroscope: how it is started on loopback with nothing that calls out, and how it is asked.
class Pyroscope
  FLAGS = [
    *%w[server.http-listen-address server.grpc-listen-address memberlist.bind-addr memberlist.advertise-addr
        ingester.lifecycler.addr segment-writer.lifecycler.addr query-frontend.instance-addr
        compactor.ring.instance-addr distributor.ring.instance-addr overrides-exporter.ring.instance-addr
        query-scheduler.ring.instance-addr store-gateway.sharding-ring.instance-addr].map { "-#{_1}=127.0.0.1" },
    *%w[metastore.raft.bind-address metastore.raft.advertise-address].map { "-#{_1}=127.0.0.1:9099" },
    *%w[metastore.address query-backend.address].map { "-#{_1}=127.0.0.1:9095" },
    *%w[ingester metastore segment-writer].map { "-#{_1}.min-ready-duration=0s" },
    "-usage-stats.enabled=false", "-self-profiling.disable-push=true", "-symbolizer.enabled=false",
    "-symbolizer.debuginfod-url=", "-log.level=warn"
  ].freeze
  # Each type's last column.
  TYPES = { "cpu" => "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
            "wall" => "wall:wall:nanoseconds:wall:nanoseconds",
            "gc" => "gc:pause:nanoseconds:pauses:count",
            "alloc" => "alloc:alloc_objects:count:alloc_objects:count",
            "exceptions" => "exceptions:exceptions:count:exceptions:count",
            "require" => "require:wall:nanoseconds:loads:count",
            "calls" => "calls:calls:count:calls:count" }.freeze

  attr_reader :url

  # The block fetches a URL with curl's options, and returns the body or nil.
  def initialize(url, &fetch)
    @url = url
    @fetch = fetch
  end

  def flamegraph(type, selector, **options)
    ask("SelectMergeStacktraces", { profileTypeID: TYPES.fetch(type), labelSelector: selector, maxNodes: 64 }, **options)
      .fetch("flamegraph")
  end

  def total(...) = flamegraph(...)["total"].to_i
  def label_values(name, selector) = ask("LabelValues", { name: name, matchers: [selector] }).fetch("names", [])

  # As Alloy passes on a scrape. Returns whether it was taken.
  def forward(pprof, file:)
    labels = { "__name__" => "process_cpu", "service_name" => "ruby" }.map { |name, value| { name: name, value: value } }
    sample = { rawProfile: [pprof].pack("m0"), ID: SecureRandom.uuid }
    File.write(file, JSON.generate(series: [{ labels: labels, samples: [sample] }]))
    !post("push.v1.PusherService/Push", "@#{file}").nil?
  end

  private

  def ask(method, query, tenant: nil)
    now_ms = Time.now.to_i * 1000
    body = JSON.generate(query.merge(start: now_ms - 3_590_000, end: now_ms + 60_000))
    JSON.parse(post("querier.v1.QuerierService/#{method}", body, *(["-H", "X-Scope-OrgID: #{tenant}"] if tenant)) ||
               raise("Pyroscope refused #{method} #{body}"))
  end

  def post(path, data, *options) = @fetch.call("#{url}/#{path}", "-H", "Content-Type: application/json", "--data-binary", data, *options)
end
