require_relative "helper"
require_relative "support/waiting"

# Asking for a snapshot. rubies/snapshot_test.rb tests its accuracy.
class SnapshotRequestsTest < EndToEndTest
  include Waiting

  AS_NOBODY = %w[setpriv --reuid 65534 --regid 65534 --clear-groups].freeze
  YAMA = "/proc/sys/kernel/yama/ptrace_scope".freeze

  def test_a_user_may_read_their_own_process_and_no_other
    skip "Yama forbids it" if File.exist?(YAMA) && File.read(YAMA).to_i.positive?
    FileUtils.chmod(0o755, scratch)
    FileUtils.install(RBLOUPE, scratch("rbloupe"), mode: 0o755)
    own = start(*AS_NOBODY, RbConfig.ruby, "--disable-gems", "-e", "puts 1; $stdout.flush; sleep").tap(&:next_report)
    command = [*AS_NOBODY, scratch("rbloupe"), "snapshot", "--pid"]

    own.wait_for("its sleep") { Procfs.asleep?(own.pid) }
    assert_match(/^Thread 1 "main", tid #{own.pid}: blocked.*\n    -e:1:in 'Kernel#sleep'\n    -e:1:in '<main>'\n/,
                 finish!(*command, own.pid).stdout)
    refused = finish(*command, start_scene("blocked").pid)
    assert_exit 1, refused
    assert_match(/root|sudo|permission/i, refused.stderr)
  end

  def test_the_time_blocked_is_no_more_than_the_threads_age
    skip "the kernel does not say when a thread last ran" unless File.exist?("/proc/self/sched")
    before = Patience.now
    target = start_scene("blocked")
    snapshot_at_rest(target.pid, "queue")
    sleep 0.2
    seconds = threads_of(snapshot(target.pid))["queue"]["blocked_seconds"]

    assert_includes 0.1..(Patience.now - before), seconds
  end

  def test_the_command_names_what_is_wrong
    { [] => [2, /--pid/], %w[--pid twelve] => [2, /twelve/], ["--pid", start("sleep", 60).pid] => [1, /Ruby/],
      ["--pid", finish("true").pid] => [1, /process/] }.each do |arguments, (status, message)|
      command = finish(RBLOUPE, "snapshot", *arguments)
      assert_exit status, command
      assert_match message, command.stderr
    end
    assert_exit 1, finish(RBLOUPE, "snapshot", "--pid", start_scene("blocked").pid, out: "/dev/full")
  end

  def test_the_route_gives_text_or_json_and_names_what_is_wrong
    target = start_scene("deadlocks")
    outsider = start_scene("blocked")
    daemon = serve(target)
    daemon.await(target.pid)
    snapshot_at_rest(target.pid, *%w[a b c d])
    text, json = ["", "&format=JSON"].map { |format| daemon.get("/snapshot?pid=#{target.pid}#{format}") }

    assert_equal %w[text/plain application/json], [text, json].map(&:content_type)
    assert_equal [2, 2], [text.body.scan(/^Deadlock: /).size, JSON.parse(json.body)["deadlocks"].size]
    { "" => ["400", /pid is missing/], "pid=x" => ["400", /pid/], "pid=1&pid=2" => ["400", /more than once/],
      "pid=#{target.pid}&format=pprof" => ["400", /text, json/], "pid=#{target.pid}&seconds=1" => ["400", /seconds/],
      "pid=#{outsider.pid}" => ["404", /not a profiled/] }.each do |query, (status, message)|
      reply = daemon.get("/snapshot?#{query}")
      assert_equal [status, 1], [reply.code, reply.body.lines.size], query
      assert_match message, reply.body
    end
  end

  def test_any_thread_name_stays_text
    target = start_scene("changes")
    count = 2 + ask(target, "name_badly")
    text = finish!(RBLOUPE, "snapshot", "--pid", target.pid).stdout
    labels = record_wall(target, 0.1).samples.label_values("thread")

    assert_predicate text, :valid_encoding?
    refute_match(/[[:cntrl:]&&[^\n]]/, text)
    assert_equal count, text.scan(/^Thread /).size
    assert_empty ["日本", "%s%n"] - threads_of(snapshot(target.pid)).keys
    assert_equal count, labels.count(&:valid_encoding?)
  end
end
