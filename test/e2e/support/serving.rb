require "socket"
require_relative "harness"

# Clients and an upstream for the apps in the tests of requests, and what the daemon says of those.
module Serving
  COUNT_ERROR = 0.05
  LENGTH_ERROR = 0.03

  # Answers each line after as many seconds as it says. Returns its port.
  def start_upstream
    server = TCPServer.new("127.0.0.1", 0)
    @upstream = Thread.new do
      loop { Thread.new(server.accept) { |peer| peer.puts(sleep(peer.gets.to_f)).then { peer.close } } }
    ensure
      server.close
    end
    server.addr[1]
  end

  def clean_up
    @upstream&.kill
    super
  end

  # Each client asks for each of the paths in turn.
  def ask(port, paths, clients: 1, keep_alive: true, pause: 0)
    Array.new(clients) do
      Thread.new do
        (keep_alive ? [paths] : paths.each_slice(1)).each do |batch|
          Net::HTTP.start("127.0.0.1", port, nil) { |http| batch.each { http.get(_1).value.then { sleep pause } } }
        end
      end
    end.each(&:join)
  end

  # What the app has served since it was last asked: each one's name, seconds and detail.
  def account_of(port) = JSON.parse(Net::HTTP.start("127.0.0.1", port, nil) { _1.get("/account").body })

  def requests_of(daemon) = JSON.parse(daemon.get("/requests").tap(&:value).body)
  def row_of(daemon, endpoint) = requests_of(daemon)["endpoints"].find { _1["endpoint"] == endpoint } || { "count" => 0 }
  def slowest_of(daemon, endpoint) = requests_of(daemon)["slowest"].select { _1["endpoint"] == endpoint }

  # The block loads the app, and returns how many it says that it has served.
  def assert_counted(daemon, endpoint, what)
    before = row_of(daemon, endpoint).fetch("count")
    served = yield
    counted = row_of(daemon, endpoint).fetch("count") { flunk "#{what}: no count in #{daemon.processes}" } - before

    note "#{what}: counted #{counted} of #{served}"
    assert_in_delta served, counted, COUNT_ERROR * served, what
  end

  # `entries` are from the app's account, and name the line that waited.
  def assert_listed_with_wait(entries, listed, peer)
    assert_equal entries.size, listed.size, -> { "listed #{listed}" }
    entries.sort_by { _1[1] }.zip(listed.sort_by { _1["seconds"] }) do |(_, seconds, line), request|
      wait = request["waits"].first

      assert_in_delta seconds, request["seconds"], LENGTH_ERROR
      assert_in_delta request["seconds"], request["states"].values.sum, 1e-4
      assert_equal [peer, 1, line], [wait["peer"], wait["count"], File.basename(wait["place"])], request.to_s
    end
  end
end
