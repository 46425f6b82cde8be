require_relative "../helper"
require_relative "../support/timing"
require_relative "../support/waiting"

# Other work on the host turns any state into `cpu-wait` for a while, so these leave that state out
# of their shares.
class WallTest < EndToEndTest
  include Waiting
  include Timing

  STUCK = %w[mutex queue condvar pipe sleep].freeze

  def test_a_sleeping_fibonacci_is_under_sleep_in_wall_time_and_hardly_on_a_cpu
    target = start_scene("fibonacci")
    cpu_recorder = start(RBLOUPE, "record", "--pid", target.pid, "--rate", RATE, "--file", scratch("cpu.pprof"))
    profile, elapsed = record_wall_during(target) { ask(target, "elapsed 9") }
    cpu_recorder.signal("INT")
    assert_exit 0, cpu_recorder
    slept = profile.samples.through("Object#fibonacci").through("Kernel#sleep").seconds
    on_cpu = Pprof.read(scratch("cpu.pprof")).samples.through("Kernel#sleep").seconds

    note format("Kernel#sleep has %.1f%% of the elapsed time, and %.1f%% on a CPU", 100 * slept / elapsed, 100 * on_cpu / elapsed)
    with_allowance(elapsed) { |allowed| assert_in_delta elapsed, slept, 0.03 * elapsed + allowed.stalled }
    assert_operator on_cpu, :<, 0.03 * elapsed
    assert_match(/--type wall/, cpu_recorder.stderr)
  end

  def test_threads_that_blocked_before_we_came_are_there_throughout = check_blocked

  def test_so_are_mn_threads
    need_ruby "3.3", "M:N threads"
    check_blocked(env: MN_THREADS)
  end

  def test_an_mn_thread_keeps_its_name_while_it_is_switched
    need_ruby "3.3", "M:N threads"
    target = start_scene("napping", env: MN_THREADS)
    assert_whole_window record_wall(target, 1), %w[nap-1 nap-2]
  end

  def test_threads_wait_for_the_gvl_and_its_holder_is_named = check_contention

  def test_so_do_mn_threads
    need_ruby "3.3", "M:N threads"
    check_contention(env: MN_THREADS)
  end

  def test_each_ractor_has_a_gvl_of_its_own
    need_ruby "3.0", "Ractors"
    profile = record_wall(start_scene("ractors"), 0.4)
    threads = profile.samples.by_label("thread")

    %w[a b].each do |ractor|
      pair = ["#{ractor}-1", "#{ractor}-2"]
      waits = threads.values_at(*pair).reduce(:+).labelled("state", "gvl-wait")
      assert_whole_window profile, [*pair, "#{ractor}-idle"]
      assert_equal ["blocked"], threads["#{ractor}-idle"].label_values("state")
      assert_operator waits.total, :>, 0
      assert_empty waits.label_values("gvl_holder").compact.grep(/\A[ab]-/) - pair
    end
  end

  def test_a_timeline_shows_only_the_kernels_thread_ids
    target = start_scene("short_threads")
    recorders = %w[speedscope firefox].map do |format|
      start(RBLOUPE, "record", "-t", "wall", "-p", target.pid, "-r", RATE, "-o", format, "-f", scratch(format))
    end
    recorders.each { |recorder| recorder.wait_for("its tracepoints") { follows_scheduler?(recorder.pid, beside_requests: true) } }
    ids = ask(target, "run_jobs", 20)
    recorders.each { |recorder| recorder.signal("INT") }.each { |recorder| assert_exit 0, recorder }

    shown = [File.read(scratch("speedscope")).scan(/(job-\d+) \[(\d+)\]/),
             JSON.parse(File.read(scratch("firefox")))["threads"].map { _1.values_at("name", "tid") }]
    shown.each do |pairs|
      jobs = pairs.filter_map { |name, id| [name, id.to_i] if name.start_with?("job-") }
      refute_empty jobs
      assert_empty jobs - ids.to_a
    end
  end

  private

  def check_blocked(**options)
    target = start_scene("blocked", **options)
    snapshot_at_rest(target.pid, *STUCK)
    profile = record_wall(target, 0.3)
    threads = profile.samples.by_label("thread")

    assert_whole_window profile, [*STUCK, "light", "main"]
    STUCK.each do |name|
      assert_equal [[true, "blocked"]], threads[name].map { |s| [s.has?("Object#stuck_#{name}"), s.labels["state"]] }.uniq
    end
  end

  def check_contention(**options)
    profile = record_wall(start_scene("contention", **options), 0.5)
    names = Array.new(8) { |n| "pool-#{n}" }
    pool = profile.samples.by_label("thread").values_at(*names).reduce(:+)
    waits = pool.labelled("state", "gvl-wait")
    # A thread that is woken to time the holder, or to take over, may wait for a CPU too.
    scheduled = pool.where { |sample| sample.labels["state"] != "cpu-wait" }

    note format("%.1f%% of 8 threads' time is gvl-wait", 100 * waits.seconds / pool.seconds)
    assert_whole_window profile, names
    assert_mostly 7 / 8.0, waits, scheduled
    assert_mostly 1 / 8.0, pool.where { |sample| %w[running cpu-wait].include?(sample.labels["state"]) }, pool
    assert_mostly 0.99, waits.where { |s| (["main", *names] - [s.labels["thread"]]).include?(s.labels["gvl_holder"]) }, waits
  end
end
