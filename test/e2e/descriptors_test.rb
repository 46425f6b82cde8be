require "socket"
require_relative "helper"

# A daemon that is short of file descriptors.
class DescriptorsTest < EndToEndTest
  BUSY = "Acme::Billing::Invoice#total".freeze
  LIMIT = 128

  def test_more_rubies_than_descriptors_are_all_read
    crowd = start(*RUBY, "--disable-gems", "-e", "200.times { fork { sleep } }; puts 0; $stdout.flush; sleep")
    crowd.next_report
    target = start_target("busy.rb")
    daemon = serve(crowd, target, prefix: ["prlimit", "--nofile=#{LIMIT}"])
    Patience.wait_for("202 Rubies") { daemon.processes.count { |entry| entry["status"] == "profiling" } == 202 }

    assert_busy_in BUSY, daemon.profile("seconds=0.3").samples
    assert_operator Procfs.descriptors(daemon.child.pid).grep(%r{/mem\z}).size, :<, LIMIT / 4
  end

  def test_with_none_left_a_new_ruby_is_unreadable_until_there_are_some
    shell = start("sh")
    shell.tell("#{ruby_command("busy.rb").shelljoin} &")
    old = shell.next_report
    daemon = serve(shell, prefix: ["prlimit", "--nofile=#{LIMIT}"])
    client = connect(daemon)
    # Every descriptor below this one is in use.
    limit_to(daemon, (0..).find { |fd| !File.symlink?("/proc/#{daemon.child.pid}/fd/#{fd}") })
    shell.tell("#{ruby_command("busy.rb").shelljoin} &")
    new = shell.next_report
    client.write("GET /processes HTTP/1.0\r\n\r\n")
    entries = JSON.parse(client.read.split("\r\n\r\n", 2).last).to_h { |entry| [entry["pid"], entry] }
    limit_to daemon, LIMIT

    assert_equal(%w[profiling unreadable], [old, new].map { |pid| entries.dig(pid, "status") })
    assert_match(/Too many open files.*ulimit -n/, entries[new]["reason"])
    assert_includes daemon.await(new)["types"], "wall"
    assert_busy_in BUSY, daemon.profile("seconds=0.3&pid=#{new}").samples
  ensure
    client&.close
  end

  private

  def limit_to(daemon, count) = finish!("prlimit", "--pid", daemon.child.pid, "--nofile=#{count}:")

  # Returns once the daemon has accepted it.
  def connect(daemon)
    sockets = -> { Procfs.descriptors(daemon.child.pid).grep(/\Asocket:/).size }
    before = sockets.call
    TCPSocket.new("127.0.0.1", daemon.port).tap { daemon.child.wait_for("accept") { sockets.call > before } }
  end
end
