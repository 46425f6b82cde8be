require_relative "case_helper"

class CollectorTest < CaseTest
  COLLECTOR = "(garbage collection)".freeze
  PHASES = { "(marking)" => "marking_time", "(sweeping)" => "sweeping_time" }.freeze

  def test_its_share_is_rubys_own_figure_on_top_of_the_code_that_allocates
    collecting = assert_rubys_figures("churn")
    PHASES.each_key { |phase| assert collecting.through(phase).any?, "no #{phase} in #{collecting}" }
    cause = ruby_since?("3.1") ? "block in Object#churn" : "GC.start"
    assert_operator collecting.through(cause).total, :>, 0.95 * collecting.total
  end

  # Ruby times the phases only from 3.3 on, so these two tell them apart by design.
  def test_a_heap_without_garbage_is_mostly_marked
    collecting = assert_rubys_figures("marking")
    assert_busy_in "(marking)", collecting.through("GC.start")
  end

  def test_a_heap_of_garbage_is_mostly_swept
    assert_busy_in "(sweeping)", assert_rubys_figures("sweeping")
  end

  def test_a_thread_that_runs_without_the_gvl_meanwhile_is_not_collecting
    samples, ledger = run_case("without_gvl", "collect")

    assert_none samples.through("Object#compress").through(COLLECTOR), "collecting without the GVL"
    assert_busy_in COLLECTOR, samples.through("Object#on_main")
    assert_ledger(ledger, samples) { |key, sample| sample.has?(key == "main" ? "Object#on_main" : "Object#compress") }
  end

  def test_a_ractor_that_collects_its_own_heap_is_the_only_one_charged
    skip "Ractors have heaps of their own from Ruby 4.1 on" unless ruby_since?("4.1")
    samples, figures = run_case("ractor_garbage", rate: 9973)
    churning = samples.through("Object#alone")

    assert_none samples.through("Object#on_main").through(COLLECTOR), "collecting another Ractor's heap"
    with_allowance(figures["cpu"], pids: churning.pids) do |allowed|
      points = 5 + 100 * allowed.excess(churning.seconds, figures["cpu"]).abs / churning.seconds
      assert_operator figures["collector"], :>, 0.1 * figures["cpu"], "the workload hardly collects"
      assert_in_delta 100 * figures["collector"] / figures["cpu"], 100.0 * churning.through(COLLECTOR).total / churning.total, points
    end
  end

  private

  # Returns the collector's samples.
  def assert_rubys_figures(kind)
    samples, figures = run_case("gc_heavy", kind, rate: 9973)
    measured = samples.through("Object#measured")
    shares = { COLLECTOR => "collector", **PHASES }.filter_map do |name, key|
      [name, 100.0 * measured.through(name).total / measured.total, 100 * figures[key] / figures["cpu"]] if figures[key]
    end
    note "Ruby #{ruby_version}, #{kind}: #{shares.map { |row| format("%s %.1f%% (Ruby: %.1f%%)", *row) }.join(", ")}"

    with_allowance(figures["cpu"], pids: measured.pids) do |allowed|
      points = 5 + 100 * allowed.excess(measured.seconds, figures["cpu"]).abs / measured.seconds
      shares.each { |name, ours, rubys| assert_in_delta rubys, ours, points, name }
    end
    measured.through(COLLECTOR).tap do |collecting|
      tops = collecting.map { |sample| sample.names.drop_while { |name| name != COLLECTOR }.drop(1) }
      assert_empty tops.uniq - [[], ["(marking)"], ["(sweeping)"]]
    end
  end
end
