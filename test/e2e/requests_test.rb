require_relative "helper"
require_relative "support/rails_app"
require_relative "support/services"
require_relative "support/serving"

# Rails under Puma with PostgreSQL, and Sidekiq with Redis, with default settings.
class RequestsTest < EndToEndTest
  include Services
  include Serving

  def setup = (RailsApp.obstacle(self) || services_obstacle)&.then { skip _1 }

  # In one test, since the app and its database take most of the time.
  def test_rails
    @postgres = start_postgres
    app = RailsApp.new(self, rackup: "requests.ru", workers: 1, env: { "DATABASE" => @postgres.url })
    @port = app.port
    @daemon = serve(app.master, rate: nil)
    @daemon.await(app.workers.first)
    served(["/spin/0.02"] * 3)

    check_counts
    check_upstream
    check_queries
    check_starvation
    assert_equal "counted", @daemon.process(app.workers.first)["requests"]
  end

  def test_sidekiq
    @redis = start_redis
    sidekiq = start_sidekiq("requests/jobs.rb", @redis, concurrency: 1)
    daemon = serve(sidekiq, rate: nil)
    upstream = start_upstream
    daemon.await(sidekiq.pid)
    performed([["QuickJob"]] * 50)

    assert_counted(daemon, "QuickJob#perform", "jobs that never block") { performed([["QuickJob"]] * 200).size }
    entries = performed([["WaitingJob", upstream, 0.5]])
    assert_listed_with_wait entries, slowest_of(daemon, "WaitingJob#perform"), "127.0.0.1:#{upstream}"
  end

  private

  def served(paths, **options) = ask(@port, paths, **options).then { account_of(@port) }

  def performed(jobs)
    path = scratch("account-#{SecureRandom.hex(4)}.json")
    payloads = [*jobs, ["ReportJob", path]].map { |name, *args| JSON.generate(class: name, args: args, jid: SecureRandom.hex(12)) }
    finish!("redis-cli", "-h", "127.0.0.1", "-p", @redis.port, "lpush", "queue:default", *payloads)
    Patience.wait_for("the jobs") { File.exist?(path) }
    JSON.parse(File.read(path))
  end

  def check_counts
    { "spin" => "/spin/0.002", "nothing" => "/nothing" }.to_a.product([true, false]) do |(action, path), keep_alive|
      { "light" => { pause: 0.005 }, "full" => { clients: 6 } }.each do |load, options|
        assert_counted(@daemon, "WorkController##{action}", "#{action}, #{load} load, keep-alive #{keep_alive}") do
          served([path] * 25, keep_alive: keep_alive, **options).size
        end
      end
    end
  end

  def check_upstream
    upstream = start_upstream
    paths = Array.new(50) { |index| "/upstream/#{upstream}/#{index == 20 ? 2 : 0}" }
    entries = nil
    assert_counted(@daemon, "WorkController#upstream", "one in fifty slow") { (entries = served(paths, clients: 2)).size }

    assert_listed_with_wait entries.select { _1[1] > 1 },
                            slowest_of(@daemon, "WorkController#upstream").select { _1["seconds"] > 1 }, "127.0.0.1:#{upstream}"
  end

  # A thread's first request also connects, on the same line.
  def check_queries
    served(["/one_query"], clients: 3)
    assert_listed_with_wait served(["/one_query"]), [latest("one_query")], @postgres.peer

    line = served(["/many_queries"]).first.last
    wait = latest("many_queries")["waits"].first
    note "an N+1 of 100 queries: #{wait}"
    assert_equal [@postgres.peer, line], [wait["peer"], File.basename(wait["place"])]
    assert_in_delta 100, wait["count"], 10
  end

  def check_starvation
    served(["/starved"])
    request = latest("starved")

    note "starved: #{request["states"]}"
    assert_equal "hog", request["gvl_holder"]
    assert_operator request["states"]["gvl-wait"], :>, 2 * request["waits"].select { _1["peer"] }.sum { _1["seconds"] }
    assert_operator request["states"]["gvl-wait"], :>, 0.3
  end

  def latest(action) = slowest_of(@daemon, "WorkController##{action}").max_by { _1["start"] }
end
