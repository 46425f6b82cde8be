require "socket"
require_relative "helper"
require_relative "support/cpu_log"
require_relative "support/timing"

# Clients that overlap, hang up, or are still waiting when the daemon stops.
class ClientsTest < EndToEndTest
  include Timing

  MAX_BATCHES = 64

  def teardown
    @sockets&.each(&:close)
    super
  end

  def test_overlapping_requests_each_get_every_sample_once
    target = start_target("busy.rb")
    daemon = serve(target)
    daemon.await(target.pid)
    waiting = request_an_hour(daemon)
    profiles, log = CpuLog.during(target.pid) do
      in_parallel([0, 0.2, 0.4]) { |delay| sleep(delay).then { daemon.profile("seconds=3") } }
    end

    # Wide enough for sampling error, narrow enough for samples shared out or doubled.
    profiles.each do |profile|
      assert_cpu_seconds log.least_in(profile).seconds..log.most_in(profile).seconds, profile.samples, 0.1
    end
    assert_nil waiting.wait_readable(0), "the first request should still be open"
  end

  def test_clients_that_hang_up_free_their_share
    daemon = serve(start_target("idle.rb"))
    idle_sockets = socket_count(daemon)
    refused = MAX_BATCHES.times.find do
      8.times { request_an_hour(daemon) }
      daemon.get("/profile?seconds=0.01").code == "429"
    end
    refute_nil refused, "no limit on open requests"
    assert_equal "200", daemon.get("/healthz").code

    @sockets.each(&:close)
    Patience.wait_for("the daemon to close its ends") { socket_count(daemon) <= idle_sockets }
    assert_equal "200", daemon.get("/profile?seconds=0.01").code
  end

  def test_sigterm_ends_the_daemon_without_waiting_for_a_window
    target = start_target("busy.rb")
    daemon = serve(target)
    request_an_hour(daemon)
    daemon.profile("seconds=0.1")
    daemon.child.signal("TERM")

    assert_exit 0, daemon.child
    assert_predicate target, :running?
  end

  private

  def request_an_hour(daemon)
    TCPSocket.new("127.0.0.1", daemon.port).tap do |socket|
      (@sockets ||= []) << socket
      socket.write("GET /profile?seconds=3600 HTTP/1.1\r\nHost: 127.0.0.1:#{daemon.port}\r\n\r\n")
    end
  end

  def socket_count(daemon) = Procfs.descriptors(daemon.child.pid).grep(/\Asocket:/).size
end
