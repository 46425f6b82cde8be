require "socket"

# Serves a daemon under a path, as `kubectl proxy` does, and nothing outside that path.
class PrefixProxy
  PREFIX = "/api/v1/pods/rbloupe:9090/proxy".freeze

  attr_reader :paths
  attr_writer :daemon

  # The block gets each path without the prefix, and may return a kept profile or a whole reply to answer with instead.
  def initialize(daemon, &stand_in)
    @daemon = daemon
    @stand_in = stand_in
    @paths = []
    @server = TCPServer.new("127.0.0.1", 0)
    @acceptor = Thread.new { loop { Thread.new(@server.accept) { |client| relay(client) } } }
  end

  def url(path) = "http://127.0.0.1:#{@server.addr[1]}#{PREFIX}#{path}"

  def close
    @acceptor.kill.join
    @server.close
  end

  private

  def relay(client)
    head = client.gets("\r\n\r\n") or return
    paths << (path = head.split[1])
    return client.write("HTTP/1.0 404 Not Found\r\n\r\n") unless path.start_with?("#{PREFIX}/")

    json = @stand_in&.call(path.delete_prefix(PREFIX))
    return client.write(json) if json&.start_with?("HTTP/")
    return client.write("HTTP/1.0 200 OK\r\nRbloupe-Profile-Id: 1\r\n\r\n", json) if json

    TCPSocket.open("127.0.0.1", @daemon.port) do |upstream|
      upstream.write(head.sub(PREFIX, "").sub(/^Connection: .*\r/i, "Connection: close\r"))
      IO.copy_stream(upstream, client)
    end
  rescue SystemCallError
    nil # the browser or the daemon has gone
  ensure
    client.close
  end
end
