require_relative "helper"
require_relative "support/history_files"
require_relative "support/serving"
require_relative "support/storefront"

# What is left of requests once they have ended: /requests, counts in profiles, and the page.
class RequestHistoryTest < EndToEndTest
  include Serving
  include Storefront

  QUICK = 20

  def setup
    @app = start(*ruby_command("requests/plain.ru"), env: { "RBLOUPE_SERVICE" => "shop" })
    @port = @app.next_report
    @upstream_port = start_upstream
  end

  def test_requests_outlive_the_daemon
    flags = HistoryFiles.new(scratch("history")).flags
    before = requests_of(daemon = serve_traffic(flags))
    assert_includes daemon.profile("last=5m").comments, "requests and jobs: #{@served}"
    assert_empty daemon.profile("last=5m&thread=main").comments.grep(/requests and jobs/)
    daemon.child.tap { _1.signal("TERM") }.wait
    daemon = serve(@app, flags: [*flags, "--no-requests"])
    after = requests_of(daemon)

    assert_equal [["shop", "rack", @served]], after["endpoints"].map { _1.values_at("service", "endpoint", "count") }
    assert_equal before["slowest"].map { _1["id"] }, after["slowest"].map { _1["id"] }
    assert_includes after["notes"].join, "--no-requests"
    assert_in_delta @slow[1], after["endpoints"].first["max_seconds"], LENGTH_ERROR
    assert_profile_of daemon, after["slowest"].first
    assert_filters daemon
    # The second daemon's time has no counts, which matters once it is more than a small part of the whole.
    sleep daemon.profile("last=5m").duration_nanos / 2e9
    assert_empty daemon.profile("last=5m").comments.grep(/requests and jobs/)
  end

  def test_a_higher_threshold_keeps_none
    assert_empty requests_of(serve_traffic(%w[--slow 5s]))["slowest"]
  end

  def test_the_page_leads_from_an_endpoint_to_a_wait
    browser
    daemon = serve_traffic([])
    browser.visit(daemon.url("/#view=requests"))

    assert_match(/\Arack shop#{@served}\d/, browser.text("#endpoint-rows tr"))
    assert_match(/in one wait for 127.0.0.1:#{@upstream_port}.*#{@slow.last}/, browser.text("#slow-rows tr"))
    browser.click("#slow-rows a")
    assert_match(/\ALongest: .* blocked on 127.0.0.1:#{@upstream_port} at .*#{@slow.last}/, browser.text("#request-moment"))
    assert_match(/\Ablocked 9\d/, browser.texts("#request-states button").last)

    client = Thread.new { ask(@port, ["/upstream/#{@upstream_port}/1.5"]) }
    Patience.wait_for("a running request") { slowest_of(daemon, "rack").any? { _1["running"] } }
    browser.visit(daemon.url("/#view=threads&pid=#{@app.pid}"))
    assert_match(/on 127.0.0.1:#{@upstream_port}, in rack/, browser.text("#thread-list summary"))
    client.join
    assert_empty browser.errors
  end

  private

  # Each request does I/O, so the count is exact. Sets @served, and @slow to the app's account of the slow one.
  def serve_traffic(flags)
    serve(@app, rate: nil, flags: flags).tap do |daemon|
      daemon.await(@app.pid)
      ask(@port, [*["/upstream/#{@upstream_port}/0"] * QUICK, "/upstream/#{@upstream_port}/0.6"])
      account = account_of(@port)
      @served = account.size
      @slow = account.last
    end
  end

  def assert_profile_of(daemon, request)
    samples = daemon.profile("request=#{request["id"]}").samples
    events = JSON.parse(daemon.get("/profile?request=#{request["id"]}&format=speedscope").body)

    assert_in_delta request["seconds"], samples.seconds, 1e-4
    assert_in_delta 0.6, samples.labelled("peer", "127.0.0.1:#{@upstream_port}").seconds, LENGTH_ERROR
    assert_equal 1, events["profiles"].size
    assert_equal "404", daemon.get("/profile?request=#{"0" * request["id"].size}").code
  end

  def assert_filters(daemon)
    missed = JSON.parse(daemon.get("/requests?service=other").body)

    assert_equal [[], []], missed.values_at("endpoints", "slowest")
    assert_match(/^ +#{@served} .* rack +shop$/, daemon.get("/requests?endpoint=rack&pid=#{@app.pid}&format=text").body)
    assert_empty JSON.parse(daemon.get("/requests?from=-2h&to=-1h").body)["endpoints"]
    %w[format=pprof last=soon thread=main].each { assert_equal "400", daemon.get("/requests?#{_1}").code, _1 }
  end
end
