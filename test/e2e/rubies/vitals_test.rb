require_relative "../helper"

# The figures that /metrics reads from outside are Ruby's own.
class VitalsTest < EndToEndTest
  # Each Ractor adds its allocations to the VM's count in batches.
  UNCOUNTED = 5 * 1024

  def test_the_counters_are_those_of_gc_stat
    target = start(*ruby_command("vitals.rb", "ractor"))
    before = target.next_report
    daemon = serve(target).tap { |server| server.await(target.pid) }
    read = daemon.metrics.select { |series, _| series.include?(%(pid="#{target.pid}")) }
                 .transform_keys { |series| [series[/\Arbloupe_ruby_(\w+)/, 1], series[/kind="(\w+)"/, 1]].join }
    target.tell("again")
    after = target.next_report

    assert_equal before.values_at("threads", "minor_gc_count", "major_gc_count"),
                 read.values_at("threads", "gc_runs_totalminor", "gc_runs_totalmajor")
    assert_includes before["heap_available_slots"]..after["heap_available_slots"], read["heap_slots"]
    assert_includes before["total_allocated_objects"] - UNCOUNTED..after["total_allocated_objects"],
                    read["allocations_total"]
    assert_live_slots before, after, read["heap_live_slots"]
    return assert_nil(read["gc_seconds_total"]) unless before["gc_ns"]

    assert_equal before["gc_ns"] / 1r, read["gc_seconds_total"] * 10**9
  end

  private

  # A snapshot of 4.1 has a heap for each Ractor.
  def assert_live_slots(before, after, slots)
    return assert_nil(slots) if Gem::Version.new(ruby_version) >= Gem::Version.new("4.1")

    assert_operator before["heap_final_slots"], :>, UNCOUNTED
    assert_includes before["heap_live_slots"] - UNCOUNTED..after["heap_live_slots"], slots
  end
end
