require_relative "helper"
require_relative "support/accounts"

# The real frameworks and servers. Their gems are the distribution's, so they run on the system Ruby.
class FrameworksTest < EndToEndTest
  include Accounts

  PATHS = %w[/shop/posts/%d /shop/price /shop/admin /shop/missing-%d /api/users/%d /api/users /plain/%d].freeze
  ENDPOINTS = 9
  NAPS = 5000

  def test_apps_under_puma
    need "puma"
    server = start("puma", "--config", "-", "--environment", "production", "--bind", "tcp://127.0.0.1:0", rackup)
    assert_served server, PATHS + ["/streamed"], %r{Listening on http://127\.0\.0\.1:(\d+).*Ctrl-C}m
  end

  def test_apps_under_unicorn
    need "unicorn"
    server = start("unicorn", "--env", "none", "--listen", "127.0.0.1:0", rackup)
    assert_served server, PATHS + ["/streamed"], /listening on addr=127\.0\.0\.1:(\d+).*worker=0 ready/m
  end

  def test_apps_under_webrick
    need "rack/handler/webrick"
    server = start("rackup", "--server", "webrick", "--env", "none", "--host", "127.0.0.1", "--port", 0, rackup)
    assert_served server, PATHS, /HTTPServer#start: pid=\d+ port=(\d+)/
  end

  def test_requests_that_interleave_under_falcons_adapter
    need "protocol/rack/adapter", "async", "sinatra/base"
    assert_account_of_command 3, RbConfig.ruby, fixture("frameworks/falcon_adapter.rb")
  end

  # At this rate, a look comes between Sinatra's frame and the route's block in some of them.
  def test_every_request_that_sleeps_in_a_route_is_counted_under_it
    need "sinatra/base"
    app = start(RbConfig.ruby, fixture("frameworks/sinatra_loop.rb"), NAPS).tap(&:next_report)
    daemon = serve(app, rate: 4999).tap { _1.await(app.pid) }
    app.tell("")
    app.next_report
    endpoints = JSON.parse(daemon.get("/requests?last=5m&format=json").body)["endpoints"]

    assert_equal({ "Shop GET /nap" => NAPS }, endpoints.to_h { _1.values_at("endpoint", "count") })
  end

  def test_rodas_routes
    need "roda"
    assert_account_of_command 4, RbConfig.ruby, fixture("frameworks/roda_app.rb")
  end

  def test_resques_jobs
    need "resque"
    assert_account_of_command 5, RbConfig.ruby, fixture("frameworks/resque_jobs.rb")
  end

  private

  def need(*features)
    missing = features.select { |feature| Gem.find_files("#{feature}.rb").empty? }
    skip "this needs #{missing.join(", ")}, as a gem or in RUBYLIB" if missing.any?
  end

  def rackup
    need "sinatra/base", "grape"
    fixture("frameworks/config.ru")
  end

  def assert_served(server, paths, ready)
    port = server.wait_for("its port") { (server.stdout + server.stderr)[ready, 1] }
    daemon = serve(server, rate: RATE)
    [server.pid, *File.read("/proc/#{server.pid}/task/#{server.pid}/children").split.map(&:to_i)].each { daemon.await(_1) }
    account = Net::HTTP.start("127.0.0.1", port, nil) { |http| exercise(http, paths) }
    samples = daemon.profile("last=1m").samples

    assert_account ENDPOINTS, account, samples
    # Nor does any other moment of a request have a name of its own, such as one with its path.
    assert_empty samples.label_values("endpoint") - [nil, "Admin", *account.map(&:first)]
  end

  def exercise(http, paths)
    10.times do |n|
      paths.each { |path| http.get(path.sub("%d", n.to_s), "Connection" => "close") }
      http.post("/shop/orders", "", "Content-Type" => "text/plain", "Connection" => "close").value
    end
    JSON.parse(http.get("/account").body)
  end
end
