require "socket"
require_relative "helper"

# What the daemon tells systemd. A socket of the test's own plays the manager.
class NotifyTest < EndToEndTest
  def teardown
    super
  ensure
    @manager&.close
  end

  def test_ready_comes_once_it_listens_and_stopping_at_the_end
    [scratch("notify"), "@rbloupe-test-#{Process.pid}"].each do |name|
      child = start(RBLOUPE, "serve", "--listen", "127.0.0.1:0", "--pid", start("sleep", 600).pid, env: manager(name))

      assert_equal "READY=1", next_message
      assert_match(/listening on/, child.stderr)
      assert_equal "200", Daemon.new(child).get("/healthz").code
      child.signal("TERM")
      assert_equal "STOPPING=1", next_message
      assert_exit 0, child
    end
  end

  def test_a_failed_start_is_never_ready
    assert_exit 1, start(RBLOUPE, "serve", "--listen", "127.0.0.1:0", "--", "/no/such/program", env: manager)
    assert_nil @manager.wait_readable(0)
  end

  def test_the_watchdog_is_fed_again_and_again
    as_watched = ["sh", "-c", 'WATCHDOG_PID=$$ exec "$@"', "sh"]
    daemon = serve(start("sleep", 600), prefix: as_watched, env: manager.merge("WATCHDOG_USEC" => "150000"))

    assert_equal ["READY=1", *["WATCHDOG=1"] * 3], Array.new(4) { next_message }
    daemon.child.signal("TERM")
    Patience.wait_for("STOPPING=1") { next_message == "STOPPING=1" }
    assert_exit 0, daemon.child
  end

  def test_the_watchdog_of_another_process_is_left_alone
    env = manager.merge("WATCHDOG_USEC" => "1000", "WATCHDOG_PID" => Process.pid.to_s)
    daemon = serve(start("sleep", 600), env: env)
    daemon.child.signal("TERM")

    assert_equal %w[READY=1 STOPPING=1], Array.new(2) { next_message }
    assert_exit 0, daemon.child
  end

  def test_a_command_inherits_none_of_the_variables
    env = manager.merge("WATCHDOG_USEC" => "60000000", "WATCHDOG_PID" => "1", "KEPT" => "yes")
    names = finish!(RBLOUPE, "serve", "--listen", "127.0.0.1:0", "--", "env", env: env).stdout.scrub.scan(/^\w+(?==)/)

    assert_equal ["KEPT"], names & env.keys
    assert_equal %w[READY=1 STOPPING=1], Array.new(2) { next_message }
  end

  def test_a_missing_socket_is_only_a_warning
    daemon = serve(start("sleep", 600), env: { "NOTIFY_SOCKET" => scratch("absent") })

    daemon.child.wait_for("warning") { daemon.child.stderr.match?(/warning: .*NOTIFY_SOCKET.*absent/) }
    assert_equal "200", daemon.get("/healthz").code
  end

  private

  # Listens under the name, and returns the environment that tells the daemon so.
  def manager(name = scratch("notify"))
    @manager&.close
    @manager = Socket.new(:UNIX, :DGRAM).tap { |socket| socket.bind(Socket.sockaddr_un(name.sub(/\A@/, "\0"))) }
    { "NOTIFY_SOCKET" => name }
  end

  def next_message
    assert @manager.wait_readable(Patience::LIMIT), "no message came"
    @manager.recv(256)
  end
end
