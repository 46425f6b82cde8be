require "socket"
require "timeout"
require_relative "helper"

# The limits that docs/access.md states. Each of 127.0.0.0/8 is a client of its own.
class LimitsTest < EndToEndTest
  CONNECTIONS = 256
  PER_ADDRESS = 128
  PROFILES = 64
  HEADER_BYTES = 16 * 1024

  def teardown
    sockets.each(&:close)
    super
  end

  def test_connections_from_one_address
    listen
    held = hold(PER_ADDRESS, from: "127.0.0.2")
    assert_reply 429, /128 are open from your address/, ask(from: "127.0.0.2")
    assert_reply 200, /pid/, ask(from: "127.0.0.3")
    assert_reply 200, /pid/, ask(socket: held.pop)
    await_seat(from: "127.0.0.2")
  end

  def test_connections_in_all_and_health_past_them
    listen
    held = %w[127.0.0.2 127.0.0.3].flat_map { |address| hold(CONNECTIONS / 2, from: address) }
    assert_reply 429, /256 are open;/, ask
    health = ask("/healthz", headers: "")
    assert_reply 200, /\Aok$/, health
    assert_match(/^Connection: close/, health)
    assert_reply 200, /pid/, ask(socket: held.pop)
    await_seat
  end

  def test_addresses_that_are_not_allowed_take_no_ones_place
    listen("RBLOUPE_ALLOW" => "127.0.0.1")
    assert_reply 403, /127\.0\.0\.9/, ask(from: "127.0.0.9")
    %w[127.0.0.2 127.0.0.3].each { |address| hold(PER_ADDRESS, from: address) }
    assert_reply 200, /pid/, ask
  end

  def test_profiles_at_once
    listen
    waiting = hold(PROFILES + 1).each { |socket| socket.write(request("/profile?seconds=1h")) }
    refused, = Patience.wait_for("a refusal") { IO.select(waiting, nil, nil, 1)&.first }
    assert_reply 429, /64 profiles/, read(refused)
    assert_reply 429, /64 profiles/, ask("/debug/pprof/profile?seconds=1")
    assert_nil IO.select(waiting - [refused], nil, nil, 0)
    assert_reply 200, /pid/, ask
  end

  def test_header_size
    listen
    padded = ->(size) { "Connection: close\r\nX: #{"x" * size}\r\n" }
    room = HEADER_BYTES - request("/processes", padded[0]).bytesize
    assert_reply 200, /pid/, ask(headers: padded[room])
    assert_reply 431, /16385 bytes; the limit is 16 KiB/, ask(headers: padded[room + 1])
    assert_reply 431, /16 KiB/, ask("/profile?thread=#{"x" * 3 * HEADER_BYTES}")
  end

  def test_idle_connections_are_closed_but_not_one_that_awaits_a_profile
    listen
    waiting, silent, unfinished, kept_alive = hold(4)
    waiting.write(request("/profile?seconds=33&format=collapsed"))
    unfinished.write("GET /healthz HTTP/1.1\r\n")
    kept_alive.write(request("/healthz", ""))

    assert_equal ["", ""], [read(silent), read(unfinished)]
    assert_reply 200, /\Aok$/, read(kept_alive)
    assert_match(%r{\AHTTP/1.1 200 }, read(waiting))
  end

  private

  def sockets = @sockets ||= []
  def listen(env = {}) = @port = serve(start_target("idle.rb"), env: env).port
  def read(socket) = Timeout.timeout(Patience::LIMIT) { socket.read }

  # The daemon accepts connections in the order in which they were made.
  def hold(count, from: "127.0.0.1")
    Array.new(count) { TCPSocket.new("127.0.0.1", @port, from).tap { |socket| sockets << socket } }
  end

  def request(path, headers = nil) = "GET #{path} HTTP/1.1\r\nHost: localhost\r\n#{headers || "Connection: close\r\n"}\r\n"

  def ask(path = "/processes", from: "127.0.0.1", socket: hold(1, from: from).first, headers: nil)
    socket.write(request(path, headers))
    read(socket)
  end

  def await_seat(**client) = Patience.wait_for("a free connection") { ask(**client).start_with?("HTTP/1.1 200") }

  def assert_reply(status, pattern, reply)
    headers, body = reply.split("\r\n\r\n", 2)
    assert_match(%r{\AHTTP/1.1 #{status} }, headers, body)
    assert_match pattern, body
    assert_equal 1, body.lines.size, body unless status == 200
  end
end
