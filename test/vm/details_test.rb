require_relative "../e2e/helper"
require_relative "../e2e/support/chains"
require_relative "../e2e/support/waiting"

# What kernel_test.rb has no time for: Ruby's own backtraces, more probes, and snapshots.
class DetailsTest < EndToEndTest
  include Chains
  include Waiting

  def test_stacks_equal_rubys_own_backtraces
    target, accounts, stacks = start_chains("parked", 6, 1)
    by_pid = accounts.map { |account| account["pid"].to_s }.zip(stacks).to_h
    samples = Samples.new
    Patience.wait_for(-> { "a sample of each chain in #{samples}" }) do
      samples += record("--pid", target.pid, "--rate", 49, "--duration", 2).first.samples
      (by_pid.keys - samples.label_values("pid")).empty?
    end

    note "#{samples.total} samples of chains of #{stacks.map(&:size).join(", ")} frames"
    samples.each do |sample|
      expected = by_pid[sample.labels["pid"]] or next
      assert sample.frames == expected, -> { difference(sample, expected) }
    end
  end

  def test_calls_of_c_and_ruby_methods_are_counted
    target = start_probed("calls")
    ask(target, "enable_tracepoint")
    profile, calls = record_during("calls", target, *UNLIMITED) { ask(target, "assorted") }
    expected = calls["c"].merge(calls["ruby"])

    assert_equal expected, counts_by(profile.samples) { |sample| sample.names.last }.slice(*expected.keys)
  end

  def test_loads_are_counted
    target = start_probed("require")
    profile, figures = record_during("require", target, *UNLIMITED) { ask(target, "boot") }

    assert_equal figures["loaded"].tally,
                 counts_by(profile.samples) { |sample| File.basename(sample.labels["feature"], ".rb") }
  end

  def test_collections_are_counted_and_sampled
    target = start_probed("gc")
    profile, figures = record_during("gc", target, *UNLIMITED) { ask(target, "explicit", 1) }
    assert_equal figures["collections"], profile.samples.labelled("phase", "mark").total

    target.tell("explicit 1000000")
    assert_busy_in "(garbage collection)", record_at_least(20, pid: target.pid, rate: 49, window: 2)
  end

  def test_a_snapshot_names_threads_locks_and_their_holders
    threads = threads_of(snapshot_at_rest(start_scene("deadlocks").pid, *%w[a b c d bystander])).except("main")

    assert_equal({ "a" => %w[Mutex b], "b" => %w[Mutex a], "bystander" => %w[Mutex a],
                   "c" => %w[Monitor d], "d" => %w[Monitor c] },
                 threads.transform_values { |thread| [thread["lock"], thread.dig("lock_holder", "name")] })
  end

  def test_threads_in_line_for_the_gvl_name_its_holder
    target = start_scene("contention")

    assert Patience.wait_for("a thread in line") {
      snapshot(target.pid)["threads"].any? do |thread|
        thread["state"] == "gvl-wait" && thread.dig("gvl_holder", "name")&.start_with?("pool-")
      end
    }
  end
end
