require "socket"
require "timeout"
require_relative "helper"
require_relative "support/firefox_profile"
require_relative "support/memory_limit"
require_relative "support/timing"

# --max-memory, under a control group's limit that is half as much again.
class MaxMemoryTest < EndToEndTest
  include MemoryLimit
  include Timing

  THREADS = 200
  DEPTH = 600
  NAME_SIZE = 900
  CLAIMED = "rbloupe_memory_claimed_bytes".freeze

  def teardown
    super # with the slow clients still connected
  ensure
    sockets.each(&:close)
  end

  def test_five_slow_downloads
    daemon = serve_within(256, start_target("parked_crowd.rb", THREADS, DEPTH, NAME_SIZE), rate: 500)
    while_history_goes_on(daemon) do
      path = "/profile?id=#{keep_wall_profile(daemon)}&format=collapsed"
      slow = Array.new(5) { start_download(daemon, path) }
      whole = daemon.get(path).body
      assert_operator whole.bytesize, :>, THREADS * DEPTH * NAME_SIZE
      assert_equal THREADS, whole.scan(";Object#park;").size
      assert whole == read_rest(slow.first), "a download that was held up should be whole too"

      held = daemon.metrics[CLAIMED]
      slow.pop.close
      Patience.wait_for("the encoder to stop") { daemon.metrics[CLAIMED] < held - MIB }
    end
    assert_peak_within 256 * MIB, daemon
  end

  def test_sixteen_wall_profiles_as_firefox
    crowd = start_target("parked_crowd.rb", THREADS, 300, 10)
    daemon = serve_within(256, crowd, rate: 200)
    replies = while_history_goes_on(daemon) do
      in_parallel(1..16) { daemon.get("/profile?type=wall&seconds=2&format=firefox&pid=#{crowd.pid}") }
    end

    assert_equal ["200"] * 16, replies.map(&:code)
    assert_equal THREADS + 1, FirefoxProfile.new(replies.last.body).threads.size
    assert_peak_within 256 * MIB, daemon
  end

  def test_profiles_that_outgrow_the_limit_are_refused_before_their_time
    daemon = serve_within(64, start_target("parked_crowd.rb", THREADS, 150, 10, 0.1), rate: 500)
    replies = while_history_goes_on(daemon) do
      in_parallel(1..8) { daemon.get("/profile?type=wall&seconds=1h&format=firefox") }
    end

    replies.each do |reply|
      assert_equal %w[503 5], [reply.code, reply["Retry-After"]]
      assert_match(/\Athere is no room for this within --max-memory \(64 MiB\): .*\n\z/, reply.body)
    end
    assert_equal 8, daemon.metrics["rbloupe_memory_refusals_total"]
    Patience.wait_for("every claim to end") { daemon.metrics[CLAIMED].zero? }
    assert_peak_within 64 * MIB, daemon
  end

  def test_kept_profiles_and_then_slow_clients_give_way
    daemon = serve_within(64, start_target("parked_crowd.rb", THREADS, DEPTH, 100), rate: 99)
    older, newer = Array.new(2) { keep_wall_profile(daemon) }
    evictions = ->(kind) { daemon.metrics.fetch(%(rbloupe_memory_evictions_total{kind="#{kind}"})) }
    slowest = start_download(daemon, "/profile?id=#{newer}&format=collapsed")
    start_download(daemon, "/profile?id=#{newer}&format=collapsed") until evictions["slow_reply"].positive?

    assert_equal [1, "404"], [evictions["kept_profile"], daemon.get("/profile?id=#{older}").code]
    assert_raises(Errno::ECONNRESET) { read_rest(slowest) }
    assert_peak_within 64 * MIB, daemon
  end

  def test_slow_clients_of_other_routes_give_way_too
    crowd = start_target("parked_crowd.rb", 20, DEPTH, NAME_SIZE)
    daemon = serve_within(64, crowd, rate: 99)
    path = "/snapshot?pid=#{crowd.pid}&format=json"
    whole = daemon.get(path)
    assert_operator whole.content_length, :>, 20 * DEPTH * NAME_SIZE

    slowest = start_download(daemon, path)
    Patience.wait_for("an eviction") do
      start_download(daemon, path, status: /200|503/)
      daemon.metrics['rbloupe_memory_evictions_total{kind="slow_reply"}'].positive?
    end
    assert_raises(Errno::ECONNRESET) { read_rest(slowest) }
    assert_peak_within 64 * MIB, daemon
  end

  def test_a_streamed_reply_keeps_its_headers
    daemon = serve(start_target("parked_crowd.rb", 20, DEPTH, 100))
    path = "/profile?id=#{keep_wall_profile(daemon)}&format="
    Net::HTTP.start("127.0.0.1", daemon.port, nil, max_retries: 0) do |http|
      head, long, short = [http.head("#{path}collapsed"), http.get("#{path}collapsed"), http.get("#{path}summary")]
      assert_equal long.to_hash.except("date", "transfer-encoding"), head.to_hash.except("date", "connection")
      assert_equal ["chunked", 20], [long["Transfer-Encoding"], long.body.scan(";Object#park;").size]
      assert_equal short.body.bytesize, short.content_length
    end
  end

  def test_the_limit_needs_a_unit_and_a_least_size
    [[%w[--max-memory 256], {}, /'256' has no unit/],
     [[], { "RBLOUPE_MAX_MEMORY" => "63MiB" }, /'63MiB' is under 64MiB/]].each do |flags, env, cause|
      child = finish(RBLOUPE, "serve", *flags, "--", "true", env: env)
      assert_exit 2, child
      assert_match(/\Arbloupe: --max-memory: #{cause}/, child.stderr)
    end
  end

  def test_the_unit_and_the_daemonset_leave_room_above_the_limit
    default = Integer(finish!(RBLOUPE, "serve", "--help").stdout[/--max-memory.*default (\d+)MiB/, 1])
    unit, daemonset = %w[systemd/rbloupe.service.in kubernetes/daemonset.yaml].map { File.read("#{ROOT}/deploy/#{_1}") }

    assert_includes unit, "\nMemoryMax=#{default + 256}M\n"
    assert_match(/name: RBLOUPE_MAX_MEMORY\s+value: #{default}MiB$/, daemonset)
    assert_match(/limits: .*memory: #{default + 256}Mi\}/, daemonset)
  end

  private

  def sockets = @sockets ||= []

  # Beside a busy Ruby, which is stopped for now.
  def serve_within(mebibytes, target, rate:)
    @busy = start_target("busy.rb")
    stop_busy
    flags = mebibytes == 256 ? [] : ["--max-memory", "#{mebibytes}MiB"]
    serve(target, @busy, rate: rate, flags: flags, prefix: memory_limit(mebibytes * MIB * 3 / 2).prefix).tap do |daemon|
      [target, @busy].each { |child| daemon.await(child.pid) }
      assert_equal mebibytes * MIB, daemon.metrics["rbloupe_memory_limit_bytes"]
    end
  end

  # Returns its CPU time.
  def stop_busy
    @busy.signal("STOP")
    Patience.wait_for("a stop") { Procfs.stopped?(@busy.pid) }
    Procfs.cpu_seconds(@busy.pid)
  end

  # History must have the CPU time that the busy Ruby uses meanwhile, which is at least a second.
  def while_history_goes_on(daemon)
    before = stop_busy
    @busy.signal("CONT")
    yield.tap do
      Patience.wait_for("a second of work") { Procfs.cpu_seconds(@busy.pid) > before + 1 }
      used = stop_busy - before
      assert_cpu_seconds used..used, daemon.profile("last=1h&pid=#{@busy.pid}").samples, 0.1
    end
  end

  def keep_wall_profile(daemon)
    reply = daemon.get("/profile?type=wall&seconds=0.5&format=summary&keep=1")
    assert_equal "200", reply.code, reply.body
    reply["Rbloupe-Profile-Id"]
  end

  # Reads only the headers. In HTTP/1.0 the body has no chunks, and ends with the connection.
  def start_download(daemon, path, status: 200)
    TCPSocket.new("127.0.0.1", daemon.port).tap do |socket|
      sockets << socket
      socket.write("GET #{path} HTTP/1.0\r\n\r\n")
      assert_match(%r{\AHTTP/1.1 #{status} }, Timeout.timeout(Patience::LIMIT) { socket.gets("\r\n\r\n") })
    end
  end

  def read_rest(socket) = Timeout.timeout(Patience::LIMIT) { socket.read }
end
