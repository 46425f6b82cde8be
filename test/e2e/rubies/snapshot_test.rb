require_relative "../helper"
require_relative "../support/backtrace"
require_relative "../support/waiting"

class SnapshotTest < EndToEndTest
  include Waiting

  STUCK = %w[mutex queue condvar pipe sleep].freeze

  def test_stacks_are_rubys_own = check_stacks

  def test_so_are_those_of_mn_threads
    need_ruby "3.3", "M:N threads"
    check_stacks(env: MN_THREADS)
  end

  def test_deadlocks_of_mutexes_and_of_monitors_are_named
    target = start_scene("deadlocks")
    taken = snapshot_at_rest(target.pid, *%w[a b c d bystander])
    threads = threads_of(taken).except("main")

    assert_equal({ "a" => ["Mutex", "b", true], "b" => ["Mutex", "a", true], "bystander" => ["Mutex", "a", false],
                   "c" => ["Monitor", "d", true], "d" => ["Monitor", "c", true] },
                 threads.transform_values { |t| [t["lock"], t.dig("lock_holder", "name"), t["deadlocked"]] })
    assert_equal [%w[a b], %w[c d]].map { |pair| pair.map { |name| threads[name]["id"] } }, taken["deadlocks"]
    assert_includes finish!(RBLOUPE, "snapshot", "--pid", target.pid).stdout,
                    %(Deadlock: thread 2 "a" waits for a Mutex held by thread 3 "b", which waits for a Mutex held by thread 2 "a".)
  end

  def test_a_running_thread_is_true_or_marked
    check_true_or_marked start_scene("chains")
  end

  def test_so_are_mn_threads_that_do_nothing_but_switch
    need_ruby "3.3", "M:N threads"
    check_true_or_marked start_scene("chains", "rally", env: MN_THREADS)
  end

  def test_threads_in_line_for_the_gvl_name_its_holder
    target = start_scene("contention")
    pool = Array.new(3) { snapshot(target.pid)["threads"].drop(1) }.flatten
    waiting = pool.select { |thread| thread["state"] == "gvl-wait" }
    holders = waiting.filter_map { |thread| thread.dig("gvl_holder", "name") }

    assert_operator waiting.size, :>, pool.size / 2, pool.inspect
    refute_empty holders.grep(/\Apool-/)
  end

  def test_every_ractor_is_listed
    need_ruby "3.0", "Ractors"
    threads = threads_of(snapshot(start_scene("ractors").pid))

    assert_equal [1, 2, 2, 3, 3], threads.values_at(*%w[main a-1 a-idle b-2 b-idle]).map { |thread| thread["ractor"] }
  end

  private

  def check_true_or_marked(target)
    Array.new(10) { snapshot(target.pid)["threads"].drop(1) }.flatten.each do |thread|
      names = names_of(thread)
      assert possible_chain?(names.first(names.size - (thread["steady"] ? 0 : thread.fetch("unsteady_frames")))), thread.inspect
    end
  end

  def check_stacks(**options)
    target = start_scene("blocked", **options)
    backtraces = ask(target, "backtraces")
    threads = threads_of(snapshot_at_rest(target.pid, *STUCK))

    STUCK.each do |name|
      assert threads[name]["steady"]
      assert_frames backtraces[name], threads[name]["frames"]
    end
    assert_equal({ "mutex" => "main" }, threads.transform_values { |thread| thread.dig("lock_holder", "name") }.compact)
  end

  # Labels name no class before 3.4, and Ruby gives a C method its caller's place.
  def assert_frames(backtrace, frames)
    bare = ->(label) { Backtrace::LABEL.match(label).values_at(:block, :base).join }
    assert_equal backtrace.map { |label, _| bare[label] }, frames.map { |frame| bare[frame["name"]] }
    backtrace.zip(frames) do |(label, *place), frame|
      assert_equal label, frame["name"] unless label == bare[label]
      assert_equal place, frame.values_at("file", "line") unless frame["file"] == "<cfunc>"
    end
  end
end
