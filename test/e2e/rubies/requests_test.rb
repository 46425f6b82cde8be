require_relative "../helper"
require_relative "../support/serving"

# A Rack app with no gem, under YJIT where there is one. Its quick requests make no system call.
class PlainRequestsTest < EndToEndTest
  include Serving

  def start_app(*arguments)
    has_yjit = finish(*RUBY, "--disable-gems", "--yjit", "-e", "print RubyVM::YJIT.enabled?").stdout == "true"
    app = start(*ruby_command("requests/plain.ru", *arguments, ruby: [*RUBY, *("--yjit" if has_yjit)]))
    @port = app.next_report
    yield if block_given?
    @daemon = serve(app, rate: nil)
    @daemon.await(app.pid)
    app
  end

  def spin(count, seconds: 0.002, **options)
    ask(@port, ["/spin/#{seconds}"] * count, **options)
    account_of(@port).size
  end

  def stuck_thread(daemon, app)
    JSON.parse(daemon.get("/snapshot?pid=#{app.pid}&format=json").body)["threads"].find { _1["name"] == "stuck" }
  end

  # Until the faster timer has started, the first few are an estimate.
  def test_requests_that_never_block_are_counted_or_said_not_to_be
    app = start_app
    spin(30, pause: 0.005)

    [true, false].each do |keep_alive|
      assert_counted(@daemon, "rack", "light load, keep-alive #{keep_alive}") { spin(40, pause: 0.005, keep_alive: keep_alive) }
      assert_counted(@daemon, "rack", "full load, keep-alive #{keep_alive}") { spin(50, clients: 4, keep_alive: keep_alive) }
    end
    assert_equal "counted", @daemon.process(app.pid)["requests"]

    spin(300, seconds: 0.0002)
    refute_includes row_of(@daemon, "rack"), "count"
    assert_match(/do no I\/O/, @daemon.process(app.pid)["requests"])
  end

  def test_a_slow_request_is_listed_while_it_runs_and_afterwards
    start_app
    upstream = start_upstream
    client = Thread.new { ask(@port, ["/upstream/#{upstream}/1"]) }
    running = Patience.wait_for("a running request") { slowest_of(@daemon, "rack").first }
    client.join
    listed = slowest_of(@daemon, "rack")

    assert running["running"]
    assert_equal [[running["id"], nil]], listed.map { _1.values_at("id", "running") }
    assert_listed_with_wait account_of(@port), listed, "127.0.0.1:#{upstream}"
    waiting = @daemon.profile("request=#{running["id"]}").samples.labelled("peer", "127.0.0.1:#{upstream}")
    assert_in_delta 1, waiting.through(/ask_upstream/).seconds, 0.1
  end

  # A process that only computes gets no looks while it runs, and no samples while it waits for its CPU.
  def test_a_first_request_after_long_work_is_dated_rightly
    app = start_target("requests/late.ru", ruby: ruby_on_one_cpu)
    daemon = serve(app, rate: nil).tap { _1.await(app.pid) }
    app.tell("")
    seconds = app.next_report
    listed = Patience.wait_for("the request") { slowest_of(daemon, "rack").find { !_1["running"] } }

    assert_in_delta seconds, listed["seconds"], LENGTH_ERROR
  end

  def test_a_snapshot_has_the_start_that_only_the_daemon_saw
    app = start_app
    spin(5, seconds: 0.02)
    client = TCPSocket.new("127.0.0.1", @port).tap { _1.write("GET /stuck\r\n\r\n") }
    start = app.next_report
    Patience.wait_for("a running request") { slowest_of(@daemon, "rack").first }
    before = Patience.now
    seconds = stuck_thread(@daemon, app).fetch("request_seconds")
    assert_includes (before - start - LENGTH_ERROR)..(Patience.now - start + LENGTH_ERROR), seconds

    late = serve(app, rate: nil).tap { _1.await(app.pid) }
    Patience.wait_for("a running request") { slowest_of(late, "rack").first }
    refute_includes stuck_thread(late, app), "request_seconds"
  ensure
    client&.close
  end

  # On waking, one request ends before the kernel can look at it, and the other computes first.
  def test_requests_that_were_blocked_before_the_daemon_began_are_listed
    upstream = TCPServer.new("127.0.0.1", 0)
    clients = peers = nil
    start_app do
      clients = [0, 0.05].map { |seconds| Thread.new { ask(@port, ["/upstream_first/#{upstream.addr[1]}/#{seconds}"]) } }
      peers = Array.new(2) { upstream.accept.tap(&:gets) }
    end
    running = Patience.wait_for("two running requests") { slowest_of(@daemon, "rack").then { _1 if _1.size == 2 } }
    peers.each(&:puts)
    clients.each(&:join)
    line = account_of(@port).first.last
    ended = Patience.wait_for("their ends") { slowest_of(@daemon, "rack").then { |all| all if all.none? { _1["running"] } } }

    assert_equal [[true, "127.0.0.1:#{upstream.addr[1]}", line]] * 2,
                 running.map { [_1["running"], _1["waits"].first["peer"], File.basename(_1["waits"].first["place"])] }
    assert_equal running.map { [_1["id"], true] }.sort, ended.map { _1.values_at("id", "may_be_older") }.sort
    assert_equal 2, row_of(@daemon, "rack")["count"]
    assert_operator ended.map { _1["states"].fetch("running", 0) + _1["states"].fetch("cpu-wait", 0) }.max, :>, 0.02
  ensure
    [upstream, *peers].each(&:close)
  end

  def test_a_peer_is_named_unless_it_is_a_client
    start_app
    ask(@port, ["/peers"])

    assert_equal account_of(@port).first.last.sort, slowest_of(@daemon, "rack").first["waits"].filter_map { _1["peer"] }.sort
  end

  def test_a_server_that_connects_to_its_client_does_not_name_it
    start_app
    ask(@port, ["/datagrams"])

    assert_equal account_of(@port).first.last.uniq, slowest_of(@daemon, "rack").first["waits"].filter_map { _1["peer"] }.uniq
  end

  def test_a_fork_within_a_request_is_no_second_one
    app = start_app
    ask(@port, ["/forking"] * 2)

    assert_equal [app.pid] * 2, slowest_of(@daemon, "rack").map { _1["pid"] }
    refute_includes slowest_of(@daemon, "rack").max_by { _1["start"] }, "may_be_older"
  end

  def test_time_on_a_cpu_has_its_stack_from_the_start
    start_app
    spin(1, seconds: 0.5)
    running = @daemon.profile("request=#{slowest_of(@daemon, "rack").first["id"]}").samples.labelled("state", "running")

    assert_operator running.through("App#spin").seconds, :>, 0.8 * running.seconds, running.to_s
  end

  def test_fibers_that_interleave_are_separate_requests
    start_app("fibers")
    upstream = start_upstream
    ask(@port, ["/upstream/#{upstream}/0"] * 3)
    account_of(@port)
    before = slowest_of(@daemon, "rack")
    in_parallel([0.4, 0.6, 0.8]) { |seconds| ask(@port, ["/upstream/#{upstream}/#{seconds}"]) }

    assert_listed_with_wait account_of(@port), slowest_of(@daemon, "rack") - before, "127.0.0.1:#{upstream}"
  end

  def test_a_stopped_daemon_neither_holds_up_the_app_nor_misses_a_request
    start_app
    spin(30, pause: 0.005)
    assert_counted(@daemon, "rack", "stopped daemon") do
      @daemon.child.signal("STOP")
      spin(100)
    ensure
      @daemon.child.signal("CONT")
    end
  end
end
