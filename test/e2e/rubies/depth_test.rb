require_relative "../helper"

class DepthTest < EndToEndTest
  def test_a_thousand_frames_are_whole
    backtrace, stacks = profile_at_depth(1000)
    assert_equal [backtrace], stacks
  end

  def test_a_deeper_stack_keeps_both_ends_around_one_marker
    backtrace, stacks = profile_at_depth(3000)
    assert_equal 1, stacks.size
    stack = stacks.first
    gap = stack.index { |name, _| name == "(truncated)" }
    refute_nil gap, "no marker among #{stack.size} frames"
    root_end = stack[...gap]
    leaf_end = stack[gap + 1..]

    assert_includes 1000..1024, root_end.size + leaf_end.size
    assert_operator [root_end.size, leaf_end.size].min, :>=, 32
    assert_equal backtrace.first(root_end.size), root_end
    assert_equal backtrace.last(leaf_end.size), leaf_end
  end

  private

  def profile_at_depth(depth)
    target = start(*ruby_command("deep.rb", depth))
    backtrace = target.next_report.map { |name, line| [name.sub(/\A(?!<)/, "Object#"), line] }
    assert_equal depth, backtrace.size
    samples = record_at_least(50, pid: target.pid, rate: 999, window: 0.3)
    [backtrace, samples.map { |sample| sample.frames.map { |f| [f.name, f.line] } }.uniq]
  end
end
