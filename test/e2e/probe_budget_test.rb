require_relative "helper"
require_relative "support/probing"

# What the budget saves is measured by test/bench/probes_bench.rb. These check what it reports.
class ProbeBudgetTest < EndToEndTest
  include Probing

  def setup = need_source("exceptions")

  def test_a_storm_is_estimated_and_the_profile_says_so
    profile, rubys = record_storm(4000)
    ours = classes(profile)

    assert_match(/estimate/, profile.comments.join)
    assert_in_epsilon rubys.values.sum, ours.values.sum, 0.2
    points = assert_shares_within(10, rubys, ours)
    note format("%.1f%% of %d exceptions, shares within %.1f points",
                100.0 * ours.values.sum / rubys.values.sum, rubys.values.sum, points)
  end

  def test_a_storm_keeps_its_shares_on_a_crowded_cpu
    2.times { start_target("busy.rb", ruby: ruby_on_one_cpu) }
    target = start_probed("exceptions", ruby: ruby_on_one_cpu)
    profile, rubys = record_during("exceptions", target) do
      recorder = children.last
      finish!("taskset", "--all-tasks", "--pid", "--cpu-list", first_cpu, recorder.pid)
      ask(target, "storm", 10_000)
    end

    note "on a crowded CPU, shares are within #{assert_shares_within(10, rubys, classes(profile))} points"
  end

  def test_a_storm_of_collections_keeps_its_total_and_its_shares
    skip "this Ruby does not time its collector" unless source_of("gc") == "uprobe"
    target = start_probed("storms")
    profile, rubys = record_during("gc", target, "--max-overhead", "0.5%") { ask(target, "collections 4000") }
    ours = rubys.keys.to_h { |name| [name, profile.samples.through("Object##{name}").seconds] }

    assert_match(/only at random times/, profile.comments.join)
    assert_in_epsilon rubys.values.sum / 1e9, profile.samples.seconds, 0.05
    # Some 1,000 pauses are seen, for which ten points are over 4 standard deviations even with their unequal lengths.
    note "collections: shares within #{assert_shares_within(10, rubys, ours)} points; #{profile.comments.first}"
  end

  def test_a_storm_of_requires_still_counts_every_load
    target = start_probed("storms")
    profile, loads = record_during("require", target, "--max-overhead", "0.5%") { ask(target, "requires 1500") }

    assert_operator profile.samples.through("(not observed)").sum(&:count), :>, 0
    assert_equal loads, profile.samples.sum(&:count)
  end

  # Each burst fits in the ring, and together they cost far more than the default limit.
  def test_without_a_limit_it_is_exact
    target = start_probed("exceptions")
    profile, = record_during("exceptions", target, *UNLIMITED) do
      recorder = children.last
      50.times do
        ask(target, "repeat 1000")
        recorder.wait_for("a drained ring") { Procfs.asleep?(recorder.pid) }
      end
    end

    assert_equal({ "Billing::Declined" => 50_000 }, classes(profile))
    assert_empty profile.comments
  end

  def test_what_overflows_the_ring_is_counted_exactly
    target = start_probed("exceptions")
    profile, = record_during("exceptions", target, *UNLIMITED) do
      children.last.signal("STOP")
      ask(target, "repeat 20000")
      children.last.signal("CONT")
    end

    assert_operator profile.lost_samples, :>, 0
    assert_equal 20_000, profile.samples.total + profile.lost_samples
  end

  def test_counts_are_exact_again_after_a_storm
    target = start_probed("exceptions")
    profile, rescued = record_during("exceptions", target) do
      ask(target, "storm 500")
      ask(target, "assorted 30 5000")
      ask(target, "afterwards 10 5000")
    end

    assert_equal rescued.sum(&:last), profile.samples.through("Object#afterwards").total
  end

  def test_a_storm_leaves_no_debt_to_the_program_after_an_exec
    target = start_probed("exceptions", env: { "COMMAND" => JSON.generate(ruby_command("probes/exceptions.rb")) })
    profile, = record_during("exceptions", target) do
      ask(target, "storm 500")
      ask(target, "exec_anew")
      sleep 1 # an idle process takes several to earn its probes back
      ask(target, "repeat 3")
    end

    assert_equal 3, profile.samples.through("Object#repeat").total
  end

  private

  def classes(profile) = counts_by(profile.samples) { |sample| sample.labels["class"] }

  def record_storm(milliseconds)
    target = start_probed("exceptions")
    record_during("exceptions", target) { ask(target, "storm", milliseconds) }
  end
end
