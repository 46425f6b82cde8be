require_relative "../helper"
require_relative "../support/probing"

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

  def test_a_launched_command_gives_both
    assert_all_counted(*launch("assorted"))
  end

  def test_a_tight_loop_loses_none
    assert_all_counted(*launch("tight_loop", 150_000))
  end

  def test_the_kernel_keeps_count_across_a_collection_while_the_daemon_is_stopped
    target = start_probed("calls")
    profile, calls = record_during("calls", target) do
      children.last.signal("STOP")
      ask(target, "tight_loop 20000").tap { children.last.signal("CONT") }
    end

    assert_equal calls["c"], counted(profile, calls)
  end

  def test_a_launched_command_with_gems_survives_the_probes_on_the_vms_own_methods
    program = '20_000.times { |i| [[1, 2, 3, 4, 5], { a: 1 }, "x" * 50, i..2, proc {}].sample; -> {} }'
    profile, = record("--type", "calls", "--", *RUBY, "-e", "#{program}; Gem::VERSION")

    assert_equal 20_000, profile.samples.where { |sample| sample.names.last == "Array#sample" }.total
  end

  private

  def launch(*request)
    profile, recorder = record("--type", "calls", "--", *ruby_command("probes/calls.rb", *request))
    [profile, recorder.next_report]
  end

  def counted(profile, calls)
    counts_by(profile.samples) { |sample| sample.names.last }.slice(*calls["c"].keys, *calls["ruby"].keys)
  end

  def assert_all_counted(profile, calls) = assert_equal(calls["c"].merge(calls["ruby"]), counted(profile, calls))
end
