require "digest"
require "time"
require_relative "helper"
require_relative "support/busy_node"
require_relative "support/network_namespace"
require_relative "support/pushing"
require_relative "support/pyroscope"

# Real servers, from the variables PYROSCOPE and PARCA. Each runs with the daemon in a network
# namespace that has only loopback, with whatever would call out turned off.
class PeersTest < EndToEndTest
  include Pushing

  PYROSCOPE_CONFIGURATION = "#{ROOT}/deploy/scrape/pyroscope.yaml".freeze
  BUSY_SAMPLES = 30_000
  PARCA_URL = "http://127.0.0.1:7070".freeze
  PARCA_CONFIGURATION = "#{ROOT}/deploy/scrape/parca-static.yaml".freeze
  PARCA_FLAGS = %w[--http-address=127.0.0.1:7070 --debuginfod-upstream-servers= --profile-share-server=127.0.0.1:7070
                   --debuginfo-cache-dir=.].freeze

  def test_every_type_is_queried_back_from_pyroscope
    pyroscope = start_pyroscope
    targets = [start_service("shop", "every_type.rb"), start_service("mail", "busy.rb")]
    flags = ["--always", Pyroscope::TYPES.keys.join(","), "--allow-call-probes", "--label", "env=test"]
    daemon = push_to(pyroscope.url, *targets, rate: 99, flags: flags)
    poll("every type") { pyroscope.label_values("__name__", '{service_name="shop"}').size == Pyroscope::TYPES.size }
    finish_pushing(daemon)

    Pyroscope::TYPES.each_key do |type|
      by_service = kept(daemon, type).by_label("service")
      assert_includes by_service.keys, "shop"
      by_service.each { |service, samples| assert_has pyroscope, samples, type, %({service_name="#{service}",env="test"}) }
    end
    assert_includes pyroscope.flamegraph("cpu", '{service_name="mail"}')["names"], "Acme::Billing::Invoice#total"
  end

  def test_pyroscope_behind_tls_with_tenants_and_a_gateway
    program("PYROSCOPE")
    make_certificate
    pyroscope = start_pyroscope("-auth.multitenancy-enabled=true", "-server.http-tls-cert-path=server.crt",
                                "-server.http-tls-key-path=server.key", scheme: "https")
    gateway = start_gateway
    shop = start_service("shop", "busy.rb")
    trust = { env: { "SSL_CERT_FILE" => scratch("server.crt") } }
    taken = { "team-a" => [pyroscope.url, "--push-tenant", "team-a"],
              "ann" => ["#{gateway}/basic", "--push-basic-auth-file", secret("ann:pa:ss word")],
              "by-token" => ["#{gateway}/bearer", "--push-token-file", secret("right-token")] }
            .transform_values { |url, *flags| push_to(url, shop, rate: 99, flags: flags, **trust) }
    refused = [[pyroscope.url], ["#{gateway}/basic", "--push-basic-auth-file", secret("ann:wrong")],
               ["#{gateway}/bearer", "--push-token-file", secret("wrong-token")]]
              .map { |url, *flags| push_to(url, shop, rate: 99, flags: flags, **trust) }
    untrusting = push_to(pyroscope.url, shop, rate: 99, flags: %w[--push-tenant team-b])

    refused.each { |daemon| await_log(daemon, /refused, and is dropped: status 401/) }
    await_log(untrusting, /cannot push: .*certificate/)
    taken.each do |tenant, daemon|
      poll("a push") { count(daemon, "sent_total").positive? }
      finish_pushing(daemon)
      assert_has pyroscope, kept(daemon), "cpu", '{service_name="shop"}', tenant: tenant
    end
    assert_equal 0, pyroscope.total("cpu", '{service_name="shop"}', tenant: "team-b")
  end

  def test_pyroscope_takes_what_a_daemon_was_left_with_55_minutes_ago
    pyroscope = start_pyroscope
    history = new_history
    window = BusyNode.new(service: "shop").window(20)
    owe(history, plant(history, 20, age: 3300) { window })
    daemon = push_to(pyroscope.url, no_ruby, history: history)
    finish_pushing(daemon)

    assert_has pyroscope, kept(daemon), "cpu", '{service_name="shop"}'
  end

  def test_a_busy_node_fits_pyroscopes_defaults
    assert_busy_node_fits start_pyroscope, pods: 20
  end

  def test_a_busy_node_gets_past_a_rate_limit
    daemon = assert_busy_node_fits(start_pyroscope("-distributor.ingestion-rate-limit-mb=0.3"), pods: 20, windows: 1)
    assert_match(/status 429.*rate limit/, daemon.child.stderr)
  end

  def test_a_busy_node_fits_version_1s_defaults_without_its_pods
    assert_busy_node_fits start_pyroscope(storage: "v1"), pods: 0, flags: %w[--push-drop-label pod,container_id]
  end

  def test_a_busy_node_fits_version_1_with_the_shipped_configuration
    assert_busy_node_fits start_pyroscope("-config.file=#{PYROSCOPE_CONFIGURATION}", storage: "v1"), pods: 20, windows: 1
  end

  # The server takes no new series once it is full, so the small service comes first.
  def test_a_service_at_the_series_limit_holds_up_no_other
    pyroscope = start_pyroscope(storage: "v1")
    shop = start_service("shop", "busy.rb")
    history = new_history
    starts = plant(history, 1, age: 600) { busy_window }
    options = { rate: 99, history: history, flags: %w[--push-drop-label mode] }
    first = push_to(pyroscope.url, shop, **options)
    poll("a push") { count(first, "sent_total").positive? }
    finish_pushing(first)

    owe(history, starts)
    daemon = push_to(pyroscope.url, shop, **options)
    await_log(daemon, /takes other profiles, but not cpu of 'rails': status 429.*series.*--push-drop-label/)
    stop(daemon)
    assert_has pyroscope, kept(daemon).labelled("service", "shop"), "cpu", '{service_name="shop"}'
    # It keeps a part of each request that it refuses, and must not count that at each try.
    assert_includes 1...(BUSY_SAMPLES * BusyNode::PERIOD), pyroscope.total("cpu", '{service_name="rails"}')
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

  # In its default storage, v1-v2-dual, 2.0.0 takes the profiles but sends queries to the empty v1 store.
  def start_pyroscope(*flags, storage: "v2", scheme: "http")
    url = "#{scheme}://127.0.0.1:4040"
    flags += ["-architecture.storage=#{storage}", *("-write-path=ingester" if storage == "v1")]
    start_peer("PYROSCOPE", [*Pyroscope::FLAGS, *flags], "#{url}/ready")
    Pyroscope.new(url) { |*arguments| fetch(*arguments) }
  end

  def make_certificate
    skip "a certificate needs openssl" unless which("openssl")
    finish!(*%w[openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test
                -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt])
    @trust = ["--cacert", scratch("server.crt")]
  end

  def start_gateway
    skip "the gateway needs nginx" unless which("nginx")
    File.write(scratch("users"), "ann:{SHA}#{Digest::SHA1.base64digest("pa:ss word")}\n")
    FileUtils.cp(fixture("gateway.conf"), scratch)
    gateway = start(*host.prefix, "nginx", "-p", scratch, "-e", "stderr", "-c", "gateway.conf")
    gateway.wait_for("its start") { File.exist?(scratch("nginx.pid")) }
    "https://127.0.0.1:4443"
  end

  def start_parca(configuration)
    program("PARCA")
    daemon = serve(start_service("web", "busy.rb"), start_service("jobs", "deep.rb", 5), rate: 99, prefix: host.prefix)
    File.write(scratch("parca.yaml"), configuration.gsub("127.0.0.1:9090", "127.0.0.1:#{daemon.port}"))
    start_peer("PARCA", [*PARCA_FLAGS, "--config-path=parca.yaml"], "#{PARCA_URL}/api/targets")
  end

  # The body, or nil.
  def fetch(url, *options)
    client = finish(*host.prefix, "curl", "-sS", "--fail", "--noproxy", "*", *@trust, *options, url)
    client.stdout if client.status.success?
  end

  def poll(what) = Patience.wait_for(what) { yield || !sleep(0.5) }
  def push_to(url, *targets, **options) = serve_pushing(url, *targets, prefix: host.prefix, **options)
  def count(daemon, name) = fetch(daemon.url("/metrics")).scan(/^rbloupe_push_#{name}\S* (\d+)$/).sum { _1.first.to_i }
  def await_log(daemon, pattern) = daemon.child.wait_for(pattern.inspect) { daemon.child.stderr.match?(pattern) }
  def busy_window = BusyNode.new(service: "rails").window(BUSY_SAMPLES)

  def finish_pushing(daemon)
    poll(-> { "nothing to be owed by #{daemon.child}" }) { count(daemon, "behind_seconds").zero? }
    stop(daemon)
    refute_match(/dropped|not pushed/, daemon.child.stderr)
  end

  def assert_has(pyroscope, samples, type, selector, **options)
    expected = samples.sum { _1.values.last }
    actual = pyroscope.total(type, selector, **options)
    note "#{type} #{selector} #{options.values.join}: #{expected} kept, #{actual} in Pyroscope"
    assert_operator expected, :>, 0
    assert_equal expected, actual
  end

  # All the windows are pushed, and one is scraped. Returns the daemon.
  def assert_busy_node_fits(pyroscope, pods:, windows: 3, flags: [])
    history = new_history
    window = busy_window
    starts = plant(history, windows, age: 600) { window }
    owe(history, starts)
    daemon = push_to(pyroscope.url, no_ruby, history: history, flags: flags)
    scrape = fetch(daemon.url("/debug/pprof/profile?from=#{starts[0] / 1000}&to=#{(starts[0] / 1000) + 10}")).b
    poll(-> { "nothing to be owed by #{daemon.child}" }) { count(daemon, "behind_seconds").zero? }
    note "#{count(daemon, "sent_total")} requests, #{count(daemon, "retries_total")} retries; #{Pprof.new(scrape).comments}"
    finish_pushing(daemon)
    # The pushes may just have used up the rate limit's burst.
    poll("the scrape to be taken") { pyroscope.forward(scrape, file: scratch("scrape.json")) }

    assert_equal([windows, 1].map { _1 * BUSY_SAMPLES * BusyNode::PERIOD },
                 %w[rails ruby].map { pyroscope.total("cpu", %({service_name="#{_1}"})) })
    assert_equal([pods, 300], %w[pod endpoint].map { pyroscope.label_values(_1, '{service_name="rails"}').size })
    daemon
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
