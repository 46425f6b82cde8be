require_relative "harness"

# The Rails fixture under Puma, in cluster mode. Its gems are the distribution's, so it always
# runs on the system Ruby.
class RailsApp
  attr_reader :master, :port

  # Why it cannot run here, or nil.
  def self.obstacle(harness)
    missing = %w[puma wrk].reject { |program| harness.which(program) } +
              %w[railties activerecord sqlite3].select { Gem::Specification.find_all_by_name(_1).empty? }
    "the Rails app needs #{missing.join(", ")}" if missing.any?
  end

  def initialize(harness, rackup: "config.ru", workers: 2, env: {})
    @harness = harness
    @master = harness.start("puma", "--config", "-", "--workers", workers, "--threads", "3:3", "--preload",
                            "--environment", "production", "--bind", "tcp://127.0.0.1:0",
                            harness.fixture("rails/#{rackup}"), env: env)
    master.wait_for("its workers") { self.workers.size == workers }
    @port = master.stdout[%r{Listening on http://127\.0\.0\.1:(\d+)}, 1]
  end

  def workers = master.stdout.scan(/Worker \d+ \(PID: (\d+)\) booted/).flatten.map(&:to_i).sort

  def get(path)
    Net::HTTP.start("127.0.0.1", @port, nil) { |http| http.get(path).tap(&:value).body }
  end

  # Kept-alive connections could all land on one worker.
  def start_load(seconds, connections: 8)
    get("/posts")
    @harness.start("wrk", "--threads", 1, "--connections", connections, "--duration", seconds,
                   "--header", "Connection: close", "http://127.0.0.1:#{@port}/posts")
  end
end
