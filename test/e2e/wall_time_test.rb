require_relative "helper"
require_relative "support/rails_app"
require_relative "support/timing"
require_relative "support/waiting"

# What does not depend on the Ruby; rubies/wall_test.rb has the rest.
class WallTimeTest < EndToEndTest
  include Waiting
  include Timing

  def test_a_neighbour_on_the_same_cpu_causes_cpu_wait
    start_scene("stuck_and_busy", 0, ruby: ruby_on_one_cpu)
    target = start_scene("pinned", ruby: ruby_on_one_cpu)
    profile, share = record_wall_during(target, rate: 199) { ask(target, "cpu_share 1000") }
    spinning = profile.samples.through("Object#cpu_share")

    assert_equal %w[cpu-wait running], spinning.label_values("state").sort
    assert_share share, spinning.labelled("state", "running"), spinning
  end

  def test_short_waits_get_their_share
    target = start_scene("naps")
    profile, seconds = record_wall_during(target, rate: 99) { ask(target, "naps 150") }

    assert_share seconds["short_nap"] / seconds.values.sum, profile.samples.through("Object#short_nap"),
                 profile.samples.through(/_nap\z/)
  end

  def test_threads_that_switch_thousands_of_times_a_second_are_read_whole
    players = record_rally(env: { "WORK" => "10000" })

    assert_mostly 0.9, players.through("Object#alternate"), players
  end

  def test_threads_that_do_nothing_but_switch_have_no_torn_stack = record_rally

  def test_threads_come_and_go_and_are_renamed
    target = start_scene("changes")
    profile, lived = record_wall_during(target) do
      ["churn 100", "rename"].each { |order| ask(target, order) }
      ask(target, "visit 500")
    end
    threads = profile.samples.by_label("thread")

    assert_whole_window profile, ["main"]
    assert_in_delta threads["main"].seconds, threads["sleeper"].seconds + threads.fetch("renamed").seconds, 1e-3
    # Each end of its life is known to a look, which a busy host can delay.
    assert_in_epsilon lived, threads["visitor"].seconds, 0.2
  end

  def test_a_fork_has_only_the_thread_that_forked
    target = start_scene("changes")
    daemon = serve(target)
    daemon.await(target.pid)
    child = ask(target, "fork_child")
    daemon.await(child)
    profile = daemon.profile("type=wall&seconds=0.2&pid=#{child}")

    assert_equal ["main"], profile.samples.label_values("thread")
    assert_whole_window profile, ["main"]
    assert_busy_in "Object#in_child", profile.samples
  end

  def test_a_target_in_its_own_pid_namespace
    target = start_scene("stuck_and_busy", 2, ruby: ["unshare", "--pid", "--fork", "--kill-child", *RUBY])
    profile = record_wall(target, 0.3)
    pid, = profile.samples.pids

    assert_whole_window profile, %w[idle-0 idle-1 busy]
    assert_empty profile.samples.through("Object#spin").label_values("state") - %w[running cpu-wait gvl-wait]
    assert_empty snapshot(pid)["threads"].map { |thread| thread["tid"].to_s } - Dir.children("/proc/#{pid}/task")
  end

  def test_overlapping_windows_each_add_up_and_then_the_scheduler_is_left_alone
    target = start_scene("blocked")
    daemon = serve(target, flags: ["--no-requests"])
    daemon.await(target.pid)
    queries = ["seconds=0.6", "seconds=0.25", "seconds=0.4&state=blocked"]
    profiles = in_parallel(queries) { |query| daemon.profile("type=wall&#{query}") }

    profiles.first(2).each { |profile| assert_whole_window profile, %w[main light sleep] }
    assert_equal ["blocked"], profiles.last.samples.label_values("state")
    assert_equal %w[samples/count wall/nanoseconds], profiles.first.sample_types
    assert_equal "scheduler", daemon.process(target.pid).dig("sources", "wall")
    Patience.wait_for("the tracepoints to go") { !follows_scheduler?(daemon.child.pid) }
  end

  def test_always_keeps_it_on_and_a_window_gets_only_its_own_time
    target = start_scene("blocked")
    daemon = serve(target, flags: %w[--always wall])
    daemon.await(target.pid)

    2.times { assert_whole_window daemon.profile("type=wall&seconds=0.2"), %w[main light sleep] }
    assert follows_scheduler?(daemon.child.pid, beside_requests: true)
  end

  def test_a_stopped_process_is_blocked_where_it_was
    target = start_scene("stuck_and_busy", 1)
    Patience.wait_for("the spin") { names_of(threads_of(snapshot(target.pid))["busy"]).include?("Object#spin") }
    target.signal("STOP")
    Patience.wait_for("the stop") { Procfs.stopped?(target.pid) }
    profile = record_wall(target, 0.2)

    assert_whole_window profile, %w[main idle-0 busy]
    assert_empty profile.samples.label_values("state") & %w[running cpu-wait]
    assert_busy_in "Object#spin", profile.samples.labelled("thread", "busy")
    assert snapshot(target.pid)["stopped"]
  end

  def test_a_background_thread_that_slows_a_rails_app_is_named_and_so_is_a_stuck_one
    RailsApp.obstacle(self)&.then { |reason| skip reason }
    app = RailsApp.new(self, rackup: "stalled.ru", workers: 1)
    worker, = app.workers
    daemon = serve(app.master, rate: 199)
    daemon.await(worker)
    app.get("/posts")
    waits = Samples.new
    Patience.wait_for("requests that wait") do
      window = Thread.new { daemon.profile("type=wall&seconds=1&state=gvl-wait&endpoint=PostsController%23index") }
      in_parallel(1..3) { app.get("/posts") } while window.alive?
      (waits += window.value.samples).total >= 100
    end
    stuck = threads_of(snapshot_at_rest(worker, "deliver"))["deliver"]

    note format("%.0f%% of the requests' GVL waits are for crunch", 100 * waits.labelled("gvl_holder", "crunch").seconds / waits.seconds)
    assert_equal "crunch", waits.by_label("gvl_holder").max_by { |_, samples| samples.total }.first
    assert_equal %w[Mutex crunch], [stuck["lock"], stuck.dig("lock_holder", "name")]
    assert_includes names_of(stuck), "Reports.deliver"
  end

  private

  def record_rally(**options)
    target = start_scene("chains", "rally", **options)
    profile, = record("--type", "wall", "--pid", target.pid, "--rate", 4999, "--duration", 0.5)
    players = profile.samples.by_label("thread").values_at("ping", "pong").reduce(:+)
    frames = ->(sample) { sample.names.grep_v(/\A\(waiting for (GVL|CPU)\)\z/) }
    known = players.where { |sample| frames.call(sample) != ["(unknown)"] }

    note format("%.1f%% of the rally's time is (unknown)", 100 - 100 * known.seconds / players.seconds)
    assert_whole_window profile, %w[ping pong]
    assert_empty known.reject { |sample| sample.has?("Object#alternate") && possible_chain?(frames.call(sample)) }.map(&:names)
    players
  end
end
