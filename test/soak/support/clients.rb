require "socket"
require_relative "../../e2e/support/patience"

# Clients of the daemon that overlap, stall and hang up. No reply stops them: each is counted, to be
# judged at the end.
class Clients
  # Beyond the time that was asked for. A busy machine may cause that, so it is only counted.
  SLOW_SECONDS = 15

  Reply = Struct.new(:path, :status, :is_slow, :fault)

  attr_reader :replies

  def initialize(daemon, paths, count:, rest:, deadline:)
    @daemon = daemon
    @paths = paths
    @rest = rest
    @deadline = deadline
    @replies = []
    @threads = Array.new(count) { |seed| Thread.new { misbehave(Random.new(seed)) } }
  end

  def join = @threads.each(&:join)
  def stop = @threads.each(&:kill)

  private

  # They take the paths in turn, so that every minute has much the same load.
  def misbehave(random)
    @paths.rotate(random.rand(@paths.size)).cycle do |path|
      sleep random.rand(@rest)
      break if Patience.now > @deadline

      case random.rand(8)
      when 0 then abandon("GET #{path} HTTP/1.1\r\nHost: localhost\r\n", random.rand(35.0))
      when 1 then abandon("GET #{path} HTTP/1.1\r\nHost: localhost\r\n\r\n", random.rand(6.0))
      else replies << ask(path)
      end
    end
  end

  def abandon(request, seconds)
    TCPSocket.open("127.0.0.1", @daemon.port) do |socket|
      socket.write(request)
      sleep seconds
    end
  rescue SystemCallError => e
    replies << Reply.new("(abandoned)", e.class.name, false, e.message)
  end

  def ask(path)
    slow_at = Patience.now + path[/seconds=(\d+)/, 1].to_i + SLOW_SECONDS
    reply = @daemon.get(path)
    Reply.new(path, reply.code, Patience.now > slow_at, (reply.body unless documented?(reply)))
  rescue SystemCallError, IOError, Timeout::Error, Net::HTTPBadResponse => e
    Reply.new(path, e.class.name, false, e.message)
  end

  # What docs/http.md allows in answer to a valid request.
  def documented?(reply)
    case reply.code
    when "200" then true
    when "422", "429" then reply.body.lines.one?
    when "503" then reply.key?("Retry-After") && reply.body.include?("--max-memory")
    end
  end
end
