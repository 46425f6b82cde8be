require_relative "helper"

class DiscoveryTest < EndToEndTest
  BUSY = "Acme::Billing::Invoice#total".freeze

  # In its own PID namespace, "every Ruby in sight" is only the test's.
  def test_with_no_pid_it_finds_rubies_started_before_and_after_it
    busy = ruby_command("busy.rb").shelljoin
    script = "#{busy} & read _; #{RBLOUPE.shellescape} serve --listen 127.0.0.1:0 --rate 1000 & " \
             "daemon=$!; read _; #{busy} & wait $daemon"
    world = start("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script)
    before = world.next_report
    world.tell("serve")
    daemon = Daemon.new(world).tap { |started| daemons << started }
    world.tell("another")
    after = world.next_report
    [before, after].each { |pid| daemon.await(pid) }
    samples = daemon.profile("seconds=0.5").samples

    assert_equal [before, after], samples.pids
    [before, after].each { |pid| assert_busy_in BUSY, samples.labelled("pid", pid) }
  end

  def test_a_pid_covers_its_descendants_old_and_new_and_nothing_else
    busy = ruby_command("busy.rb").shelljoin
    shell = start("sh", "-c", "#{busy} & read _; sh -c #{"#{busy}; :".shellescape}; :")
    before = shell.next_report
    start_target("busy.rb")
    daemon = serve(shell)
    shell.tell("another")
    expected = [before, shell.next_report].sort
    expected.each { |pid| daemon.await(pid) }

    assert_equal expected, daemon.processes.map { |entry| entry["pid"] }.sort
    assert_equal expected, daemon.profile("seconds=0.5").samples.pids
  end

  def test_ruby_is_known_by_what_it_maps_and_not_by_its_name
    FileUtils.cp(RbConfig.ruby, scratch("worker"), preserve: true)
    FileUtils.cp("/bin/sh", scratch("ruby"), preserve: true)
    renamed = start_target("busy.rb", ruby: [scratch("worker")])
    impostor = start(scratch("ruby"), "-c", "while :; do :; done")
    daemon = serve(renamed, impostor)
    daemon.await(renamed.pid)
    samples = daemon.profile("seconds=0.5").samples

    assert_nil daemon.process(impostor.pid)
    assert_equal [renamed.pid], samples.pids
    assert_busy_in BUSY, samples
  end

  def test_a_ruby_that_execs_another_program_is_dropped
    target = start_target("forker.rb", "sh", "-c", "while :; do :; done")
    daemon = serve(target)
    daemon.await(target.pid)
    target.tell("exec")
    daemon.await_gone(target.pid)

    assert_equal 0, daemon.profile("seconds=0.3").samples.total
    assert_predicate target, :running?
  end

  def test_the_daemon_outlives_its_pids
    target = start_target("busy.rb")
    daemon = serve(target)
    daemon.await(target.pid)
    target.kill
    daemon.await_gone(target.pid)

    assert_equal "200", daemon.get("/healthz").code
    assert_equal 0, daemon.profile("seconds=0.1").samples.total
  end
end
