require_relative "helper"
require_relative "../builds/support/interpreter"
require_relative "../builds/support/two_shares"

# Programs that are not `ruby`, but hold one.
class EmbeddingTest < EndToEndTest
  include Interpreter
  include TwoShares

  # Longer than any burst of attempts that follows a process's start.
  LATE_SECONDS = 1.5

  def test_linked = assert_embedded(linking)
  def test_dlopen = assert_embedded(loading)
  def test_linked_and_run_on_another_thread = assert_embedded(linking, "EMBED_THREAD" => "1")
  def test_dlopen_on_another_thread = assert_embedded(loading, "EMBED_THREAD" => "1")

  def test_ruby_that_starts_long_after_its_program
    late = { "EMBED_LATE" => "1" }
    linked = start_target(FIXTURE, ruby: linking, env: late)
    loaders = [late, late.merge("EMBED_THREAD" => "1")].map do |env|
      start_target(FIXTURE, ruby: loading, env: env)
    end
    daemon = serve(linked, *loaders, rate: 1999)
    daemon.await(linked.pid, "starting")
    sleep LATE_SECONDS
    assert_equal [linked.pid], daemon.processes.map { |entry| entry["pid"] }

    [linked, *loaders].each do |target|
      target.tell("start")
      assert_two_shares daemon, target.pid
      target.kill
    end
  end

  def test_a_program_that_only_evaluates_text
    # Such a VM lacks the core methods that are written in Ruby, which the other fixtures call.
    text = "load #{fixture("spin.rb").dump}; module Plugin; def self.work; spin; end; end; report(0); Plugin.work"
    target = start(*linking, env: { "EMBED_EVAL" => text })
    target.next_report
    samples = record_at_least(300, pid: target.pid, rate: 1999, window: 0.3)
    stack = ["Plugin.work", "Object#spin"]
    right = samples.where { |sample| sample.names.each_cons(2).include?(stack) && !sample.has?("(unknown)") }

    assert_operator right.total, :>=, 0.99 * samples.total, -> { "expected #{stack} in #{samples}" }
  end

  def test_a_first_thread_that_exits_under_the_daemon
    target = start_target(FIXTURE, ruby: linking, env: { "EMBED_LEAVE" => "later" })
    daemon = serve(target, rate: 1999)
    daemon.await(target.pid)
    end_first_thread(target)

    assert_two_shares daemon, target.pid
    target.kill
    daemon.await_gone(target.pid)
  end

  def test_a_first_thread_that_exited_before_the_daemon_came
    target = start_target(FIXTURE, ruby: loading, env: { "EMBED_LEAVE" => "later", "RBLOUPE_SERVICE" => "shop" })
    end_first_thread(target)
    daemon = serve(target, rate: 1999)
    entry = assert_two_shares(daemon, target.pid)
    wall = daemon.profile("type=wall&seconds=0.3").samples

    assert_equal [FIXTURE, "shop"], entry.values_at("process", "service")
    assert_operator entry["figures"]["resident_bytes"], :>, 0
    assert_equal %w[helper main], wall.label_values("thread").sort
    assert_busy_in "Shares.major", daemon.profile("seconds=0.3&native=1").samples
    assert_includes finish!(RBLOUPE, "snapshot", "--pid", target.pid).stdout, "helper"
    assert_match(/samples +\d+ in a short trial/, finish!(RBLOUPE, "doctor", "--pid", target.pid).stdout)
  end

  # The kernel accepts probes for such a process, and never puts them in.
  def test_probes_are_refused_with_the_cause_once_the_first_thread_has_exited
    target = start_target(FIXTURE, ruby: linking, env: { "EMBED_LEAVE" => "later" })
    daemon = serve(target)
    skip "this Ruby has no source for exceptions" unless daemon.await(target.pid)["types"].include?("exceptions")
    end_first_thread(target)
    reply = daemon.get("/profile?type=exceptions&seconds=0.2")

    refute_equal "200", reply.code
    assert_includes reply.body, "first thread has exited"
    assert_includes daemon.process(target.pid)["unavailable"]["exceptions"], "first thread has exited"
  end

  def test_a_launched_program_whose_first_thread_exits
    profile, = record("--rate", 1999, "--", *ruby_command("busy.rb", 0.5, ruby: linking), env: { "EMBED_LEAVE" => "now" })

    assert_most_sampled 0.5, profile.samples.through("Acme::Billing::Invoice#total")
  end

  private

  def end_first_thread(target)
    target.tell("leave")
    target.wait_for("the first thread's exit") { File.read("/proc/#{target.pid}/status").match?(/^State:\sZ/) }
  end

  def linking = compile("linking", libruby, "-Wl,-rpath,#{File.dirname(libruby)}")
  def loading = compile("loading", "-DLIBRARY=#{libruby.dump}")

  def compile(name, *flags)
    program = scratch(name)
    finish!("gcc", "-s", "-pthread", "-o", program, fixture("embed.c"), *flags, "-ldl") unless File.exist?(program)
    [program]
  end

  def assert_embedded(program, env = {})
    target = start_target(FIXTURE, ruby: program, env: env)
    assert_equal ruby_version, assert_two_shares(serve(target, rate: 1999), target.pid)["ruby"]
  end
end
