require_relative "helper"
require_relative "support/hanging_mount"
require_relative "support/native"
require_relative "support/neighbours"
require_relative "support/stopping"
require_relative "support/waiting"

# A process with files on a mount that has stopped answering must cost the others nothing.
class HungMountTest < EndToEndTest
  include Neighbours
  include Stopping
  include Waiting

  FAMILY_STALLS = 4
  NOT_ANSWERING = /a file system that it uses does not answer/

  def setup
    HangingMount.obstacle&.then { |reason| skip reason }
    @mount = HangingMount.new(self)
  end

  # First, because whoever waits for the mount cannot be killed.
  def teardown
    @mount&.release
  ensure
    super
  end

  def test_another_program_that_mapped_a_file_before_the_daemon_started
    mapper = start_mapper
    @mount.hang
    map_file(mapper)
    serve_beside(mapper)
    assert_others_served
    assert_stops_in_time @daemon
  end

  def test_another_program_that_maps_a_file_later
    mapper = start_mapper
    serve_beside(mapper)
    @mount.hang
    map_file(mapper)
    assert_others_served
    assert_stops_in_time @daemon
  end

  def test_a_ruby_whose_library_is_on_the_mount
    ruby = start_from_mount
    @mount.hang
    serve_beside(ruby)
    assert_others_served
    assert_not_answering ruby
    assert_stops_in_time @daemon
  end

  def test_a_ruby_is_profiled_once_its_library_can_be_read
    ruby = start_from_mount
    @mount.hang
    serve_beside(ruby)
    assert_not_answering ruby
    @mount.answer
    @daemon.await(ruby.pid)
    assert_busy_in METHOD, @daemon.profile("seconds=1&pid=#{ruby.pid}").samples
  end

  def test_a_ruby_with_an_extension_from_the_mount
    ruby = start_target("native.rb", @mount.add("extension.so", Native.image(self)), "chain")
    serve_beside(ruby)
    @daemon.await(ruby.pid)
    # By then it has the pages that it needs, and keeps running.
    ruby.wait_for("the extension") { @daemon.profile("seconds=0.2&pid=#{ruby.pid}").samples.through("Extension.chain").any? }
    @mount.hang
    assert_others_served "&native=1"
    @mount.await_caller
    inside = @daemon.profile("seconds=0.3&native=1&pid=#{ruby.pid}").samples.through("Extension.chain")
    assert_equal [true], inside.map { _1.has?("(truncated)") }.uniq
    assert_stops_in_time @daemon
  end

  def test_a_ruby_with_a_string_in_a_page_from_the_mount
    ruby = start_target("mapped_path.rb", @mount.add("page", "y" * 4096))
    serve_beside(ruby)
    @daemon.await(ruby.pid)
    @mount.hang
    ruby.tell("go")
    ruby.next_report
    assert_others_served
    @mount.await_caller
  end

  def test_sigterm_is_prompt_while_the_sampler_is_stalled_on_a_page
    ruby, = start_lured("spin")
    flags = ["--data-dir", scratch("history")]
    @daemon = serve(ruby, flags: flags)
    @daemon.await(ruby.pid)
    @mount.hang
    ask(ruby, "go")
    @mount.await_caller
    assert_exits_in_time @daemon

    # The stalled thread keeps neither the port nor the history from the next daemon.
    following = Daemon.new(start(RBLOUPE, "serve", "--listen", "127.0.0.1:#{@daemon.port}", "--pid", start_target("busy.rb").pid, *flags))
    daemons << following
    assert_equal "200", following.get("/healthz").code
    refute_match(/history/, following.child.stderr)
  end

  def test_wall_time_adds_up_across_stalls
    rubies = start_lured("sleep", 6)
    idle = start_scene("two_sleeps")
    busy = start_target("busy.rb")
    @daemon = serve(busy, idle, *rubies, rate: 20, flags: %w[--always wall])
    [busy, idle, *rubies].each { |ruby| @daemon.await(ruby.pid) }
    @mount.hang
    window = Thread.new { @daemon.profile("type=wall&seconds=4") }
    # Had it not opened by then, the test would only prove less.
    sleep 0.5
    rubies.each { |ruby| ruby.tell("go") }.each(&:next_report)
    profile = window.value
    by_pid = profile.samples.by_label("pid").transform_keys(&:to_i)

    note format("the busy neighbour is named for %.2f of 4 s", by_pid.fetch(busy.pid).through(METHOD).seconds)
    assert_operator threads_left_behind, :>, 1
    assert_empty by_pid.fetch(idle.pid).through("(not observed)").to_a
    assert_operator by_pid.fetch(busy.pid).through(METHOD).total, :>, 0
    [busy, idle].each { |ruby| assert_each_thread_adds_up profile, by_pid.fetch(ruby.pid) }
    by_pid.values_at(*rubies.map(&:pid)).compact.each do |samples|
      assert_each_thread_adds_up profile, samples
      refute_empty samples.labelled("thread", "lured").through("(not observed)").to_a
    end
  end

  def test_a_snapshot_of_a_ruby_with_such_a_string_fails_until_the_mount_answers
    ruby, = start_lured("sleep")
    serve_honest_and(ruby, rate: 1)
    @daemon.await(ruby.pid)
    @mount.hang
    ask(ruby, "go")

    in_parallel(1..20) { @daemon.get("/snapshot?pid=#{ruby.pid}") }.each { |reply| assert_refused reply }
    assert_includes @daemon.get("/snapshot?pid=#{@honest.pid}").body, METHOD
    @mount.answer
    Patience.wait_for("a snapshot") { @daemon.get("/snapshot?pid=#{ruby.pid}").body.include?("Object#lured") }
  end

  def test_a_snapshot_that_stalls_does_not_keep_the_daemon_from_stopping
    ruby, = start_lured("sleep")
    @daemon = serve(ruby, rate: 1)
    @daemon.await(ruby.pid)
    @mount.hang
    ask(ruby, "go")
    assert_refused @daemon.get("/snapshot?pid=#{ruby.pid}")
    assert_exits_in_time @daemon
  end

  def test_the_snapshot_command_can_be_interrupted
    ruby, = start_lured("sleep")
    @mount.hang
    ask(ruby, "go")
    command = start(RBLOUPE, "snapshot", "--pid", ruby.pid)
    @mount.await_caller
    command.signal("INT")
    assert_equal Signal.list["INT"], command.wait.termsig
  end

  def test_a_family_that_keeps_forking_onto_the_page_costs_only_a_few_threads
    master, = start_lured("fork")
    serve_honest_and(master, rate: 99)
    @daemon.await(master.pid)
    @mount.hang
    forks = Array.new(3 * FAMILY_STALLS) { ask(master, "go") }.each { |pid| @daemon.await(pid) }
    Patience.wait_for("the stalls") { @daemon.profile("type=wall&seconds=0.5") && threads_left_behind >= FAMILY_STALLS }
    assert_named(honest_samples("type=wall&seconds=1").where { |sample| !sample.has?("(not observed)") })
    assert_equal FAMILY_STALLS, threads_left_behind
    assert_refused @daemon.get("/snapshot?pid=#{master.pid}")

    @mount.answer
    Patience.wait_for("every fork to be named") do
      @daemon.profile("type=wall&seconds=0.2").samples.through("Object#lured").pids == forks.sort
    end
  end

  def test_snapshots_of_such_a_family_cost_only_a_few_workers
    master, = start_lured("fork")
    @daemon = serve(master, rate: 1)
    @daemon.await(master.pid)
    @mount.hang
    FAMILY_STALLS.times do
      pid = ask(master, "go")
      @daemon.await(pid)
      assert_refused @daemon.get("/snapshot?pid=#{pid}")
    end
    assert_refused @daemon.get("/snapshot?pid=#{master.pid}")
    @mount.answer
    Patience.wait_for("a snapshot") { @daemon.get("/snapshot?pid=#{master.pid}").code == "200" }
  end

  private

  def start_lured(mode, count = 1)
    page = @mount.add("page", "y" * 4096)
    Array.new(count) { start_target("mapped_path.rb", page, mode) }
  end

  def threads_left_behind = Procfs.of_threads(@daemon.child.pid, "comm").values.count("sampler\n") - 1

  def assert_refused(reply)
    assert_equal "422", reply.code, reply.body
    assert_match NOT_ANSWERING, reply.body
  end

  def assert_each_thread_adds_up(profile, samples)
    samples.by_label("thread").each do |name, thread|
      assert_in_delta profile.duration_nanos / 1e9, thread.seconds, 1e-3, -> { "#{name}: #{thread}" }
    end
  end

  # With a thread that is stalled on a page, it can be reaped only once the mount answers.
  def assert_exits_in_time(daemon)
    child = daemon.child
    has_exited = -> { !child.running? || File.read("/proc/#{child.pid}/status").match?(/^State:\sZ/) }
    deadline = Patience.now + Stopping::LIMIT
    child.signal("TERM")
    sleep 0.01 until has_exited.call || Patience.now >= deadline
    assert has_exited.call, -> { "#{Stopping::LIMIT} s after SIGTERM, still running is #{child}" }
    refute_match(/stopping takes too long/, child.stderr)
  end

  # Its file is a real program, and large enough to be a Ruby.
  def start_mapper
    finish!("gcc", "-o", "mapper", fixture("mapper.c"))
    path = @mount.add("program", File.binread(scratch("mapper")).ljust(4 << 20, "\0"))
    start(scratch("mapper"), path).tap(&:next_report)
  end

  def map_file(mapper)
    mapper.tell("go")
    assert_operator mapper.next_report, :>, 1 << 20
  end

  # Some Rubies find their standard library by where libruby is, so it is given.
  def start_from_mount
    script = 'puts File.read("/proc/self/maps")[%r{/\S*/libruby[^/\s]*$}].to_s, $LOAD_PATH.join(":")'
    library, load_path = finish!(*RUBY, "--disable-gems", "-e", script).stdout.lines(chomp: true)
    skip "this Ruby has no libruby" if library.empty?
    path = @mount.add(File.basename(library), File.binread(library))
    start_target("busy.rb", env: { "LD_PRELOAD" => path, "RUBYLIB" => load_path }).tap do |ruby|
      assert_equal [path], File.read("/proc/#{ruby.pid}/maps").scan(%r{/\S*/libruby[^/\s]*$}).uniq
    end
  end

  # The launcher is there to start a Ruby that is in the daemon's scope.
  def serve_beside(other)
    @launcher = start("sh", "-c", 'read -r line; "$@" & wait', "sh", *ruby_command("busy.rb"))
    serve_honest_and(other, @launcher)
  end

  def assert_others_served(query = "")
    assert_honest_kept query
    assert_operator @daemon.metrics.fetch("rbloupe_samples_total"), :>, 0
    assert_equal "profiling", @daemon.process(@honest.pid)&.fetch("status")
    assert_named honest_samples("last=1m")
    assert_newcomer_profiled
    assert_equal "200", @daemon.get("/healthz").code
  end

  def assert_newcomer_profiled
    @launcher.tell("go")
    pid = @launcher.next_report
    @daemon.await(pid)
    assert_named @daemon.profile("seconds=0.5&pid=#{pid}").samples
  end

  def assert_not_answering(ruby)
    entry = Patience.wait_for(-> { "a reason for #{ruby.pid} in #{@daemon.processes}" }) do
      @daemon.process(ruby.pid)&.then { |found| found if found["reason"]&.match?(/not answer/) }
    end
    refute_equal "profiling", entry.fetch("status")
  end
end
