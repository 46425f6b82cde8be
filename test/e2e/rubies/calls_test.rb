require_relative "../helper"
require_relative "../support/probing"

# The calls of a running process, which come from its USDT probes.
class CallsTest < EndToEndTest
  include Probing

  def setup = need_source("calls")

  def test_a_running_process_gives_its_c_methods_and_says_what_is_missing
    target = start_probed("calls")
    profile, calls = record_during("calls", target) { ask(target, "assorted") }

    assert_equal %w[calls/count], profile.sample_types
    assert_equal calls["c"], counted(profile, calls)
    assert_match(/TracePoint/, profile.comments.join)
  end

  def test_with_a_tracepoint_on_it_gives_ruby_methods_too
    target = start_probed("calls")
    ask(target, "enable_tracepoint")

    assert_all_counted(*record_during("calls", target) { ask(target, "assorted") })
  end

  def test_the_kernel_keeps_count_across_a_collection_while_the_daemon_is_stopped
    target = start_probed("calls")
    profile, calls = record_during("calls", target) do
      children.last.signal("STOP")
      ask(target, "tight_loop 20000").tap { children.last.signal("CONT") }
    end

    assert_equal calls["c"], counted(profile, calls)
  end

  # Ruby 3.0 to 3.2 crash if their own probes on C methods are turned on after a collection.
  def test_a_running_process_survives_and_is_made_to_do_nothing_more
    target = start_probed("calls")
    ask(target, "collect_and_use_the_vms_methods 1")
    unprobed = ask(target, "collect_and_use_the_vms_methods 20000")
    profile, probed = record_during("calls", target) do
      assert_empty ProbeSites.new(target.pid).enabled.grep(/cmethod/)
      ask(target, "collect_and_use_the_vms_methods 20000")
    end

    assert_equal unprobed, probed, "objects allocated"
    assert_equal 20_000, profile.samples.where { |sample| sample.names.last == "String#*" }.total
  end

  def test_tallies_that_nobody_gave_back_are_used_again
    target = start_probed("calls")
    profile, calls = record_during("calls", target) do
      recorder = children.last
      recorder.signal("STOP")
      take_all_tallies(recorder.pid)
      ask(target, "tight_loop 50000").tap { recorder.signal("CONT") }
    end

    assert_equal calls["c"], counted(profile, calls)
  end

  private

  # As if every event that began one had been dropped.
  def take_all_tallies(pid)
    infos = Dir["/proc/#{pid}/fdinfo/*"].map { |path| File.read(path) }
    info = infos.find { |text| text.match?(/^map_type:\s*2$/) && text.match?(/^max_entries:\s*65536$.*^map_flags:\s*0x400$/m) }
    id, size = %w[map_id value_size].map { |field| Integer(info[/^#{field}:\s*(\d+)/, 1]) }
    value = Array.new(size) { |at| at % 8 == 0 ? 1 : 0 }.join(" ")
    File.write(scratch("batch"), Array.new(65_536) { |n| "map update id #{id} key #{[n].pack("L").bytes.join(" ")} value #{value}\n" }.join)
    finish!(finish!("#{ROOT}/scripts/find-bpftool").stdout.chomp, "batch", "file", scratch("batch"))
  end

  def counted(profile, calls)
    counts_by(profile.samples) { |sample| sample.names.last }.slice(*calls["c"].keys, *calls["ruby"].keys)
  end

  def assert_all_counted(profile, calls) = assert_equal(calls["c"].merge(calls["ruby"]), counted(profile, calls))
end
