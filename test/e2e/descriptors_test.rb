require_relative "helper"

# A daemon that is short of file descriptors.
class DescriptorsTest < EndToEndTest
  BUSY = "Acme::Billing::Invoice#total".freeze
  LIMIT = 128
  # Every descriptor below this one is in use.
  NONE_LEFT = 24

  def test_more_rubies_than_descriptors_are_all_read
    crowd = start(*RUBY, "--disable-gems", "-e", "200.times { fork { sleep } }; puts 0; $stdout.flush; sleep")
    crowd.next_report
    target = start_target("busy.rb")
    daemon = serve(crowd, target, prefix: ["prlimit", "--nofile=#{LIMIT}"])
    Patience.wait_for("202 Rubies") { daemon.processes.count { |entry| entry["status"] == "profiling" } == 202 }

    assert_busy_in BUSY, daemon.profile("seconds=0.3").samples
    assert_operator Procfs.descriptors(daemon.child.pid).grep(%r{/mem\z}).size, :<, LIMIT / 4
  end

  # A worker has descriptors of its own.
  def test_with_none_left_a_new_ruby_is_still_profiled_and_gets_its_labels_later
    daemon, entry = start_ruby_without_descriptors("profiling")

    assert_busy_in BUSY, daemon.profile("seconds=0.3&pid=#{entry["pid"]}").samples
    Patience.wait_for("its labels") { daemon.await(entry["pid"])["process"]&.include?("busy.rb") }
  end

  def test_with_no_worker_either_it_is_unreadable_until_there_are_some
    daemon, entry = start_ruby_without_descriptors("unreadable") do |pid|
      workers = Procfs.descendants(pid).reject { |worker| [worker, Procfs.stat(worker)[1].to_i].include?(pid) }
      workers.each { |worker| Process.kill("KILL", worker) }
    end

    assert_match(/Too many open files.*ulimit -n/, entry["reason"])
    assert_includes daemon.await(entry["pid"])["types"], "wall"
    assert_busy_in BUSY, daemon.profile("seconds=0.3&pid=#{entry["pid"]}").samples
  end

  private

  # Returns the daemon, which has descriptors again, and what it said of the new Ruby while it had none.
  def start_ruby_without_descriptors(status)
    shell = start("sh")
    shell.tell("#{ruby_command("busy.rb").shelljoin} &")
    old = shell.next_report
    daemon = serve(shell, prefix: ["prlimit", "--nofile=#{LIMIT}"])
    daemon.await(old)
    Net::HTTP.start("127.0.0.1", daemon.port, nil) do |client|
      list = -> { JSON.parse(client.get("/processes").body).to_h { |entry| [entry["pid"], entry] } }
      list.call
      limit_to daemon, NONE_LEFT
      yield daemon.child.pid if block_given?
      shell.tell("#{ruby_command("busy.rb").shelljoin} &")
      new = shell.next_report
      entries = Patience.wait_for("it to be #{status}") { list.call.then { _1 if _1.dig(new, "status") == status } }
      assert_equal "profiling", entries.dig(old, "status")
      limit_to daemon, LIMIT
      [daemon, entries[new]]
    end
  end

  def limit_to(daemon, count) = finish!("prlimit", "--pid", daemon.child.pid, "--nofile=#{count}:")
end
