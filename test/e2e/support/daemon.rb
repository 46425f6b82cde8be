require "json"
require "net/http"
require_relative "pprof"

# The client's side of a running `rbloupe serve`.
class Daemon
  attr_reader :child, :port

  def initialize(child)
    @child = child
    @port = child.wait_for("listening line") do
      child.stderr[%r{^rbloupe: listening on http://127\.0\.0\.1:(\d+)$}, 1]&.to_i
    end
  end

  def url(path) = "http://127.0.0.1:#{port}#{path}"

  # Naming an encoding stops Net::HTTP from undoing one unseen; `nil` keeps proxies out.
  def get(path)
    Net::HTTP.start("127.0.0.1", port, nil, read_timeout: Patience::LIMIT, max_retries: 0) do |http|
      http.get(path, "Accept-Encoding" => "gzip")
    end
  end

  def profile(query, route: "/profile") = Pprof.new(body_of("#{route}?#{query}"))
  def processes = JSON.parse(body_of("/processes"))
  def process(pid) = processes.find { |entry| entry["pid"] == pid }

  # By series, such as `rbloupe_processes{status="starting"}`.
  def metrics
    body_of("/metrics").lines.grep_v(/\A#/).to_h { |line| line.rpartition(" ").then { |key, _, n| [key, n.to_r] } }
  end

  # Returns the entry in /processes once it has this status.
  def await(pid, status = "profiling")
    Patience.wait_for(-> { "#{pid} to be #{status} in #{processes}" }) do
      process(pid)&.then { |entry| entry if entry["status"] == status }
    end
  end

  def await_gone(pid) = Patience.wait_for("#{pid} to leave /processes") { !process(pid) }

  private

  def body_of(path)
    reply = get(path)
    raise "GET #{path}: #{reply.code} #{reply.body}" unless reply.code == "200"

    reply.body
  end
end
