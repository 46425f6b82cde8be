require_relative "../helper"
require_relative "../support/reports"

class LinesTest < EndToEndTest
  include Reports

  def test_lines_of_zero_and_below_are_kept_in_every_format
    recorder = finish!(RBLOUPE, "record", "-r", 2000, "-f", "out.pprof", "--", *ruby_command("eval_lines.rb"))
    below, zero = recorder.next_report
    expected = [*below.map { ["/app/below.erb", _1] }, *zero.map { ["/app/zero.erb", _1] }]
    assert_equal [[-3, 0, 2], [0, 1]], [below, zero]
    report("out.pprof", "-f", "again.pprof")

    %w[out.pprof again.pprof].each do |path|
      callers = Pprof.read(scratch(path)).samples.filter_map do |sample|
        sample.frames.each_cons(2).find { |_, callee| callee.name == "Object#spin" }&.first
      end
      assert_equal expected, callers.map { [_1.file, _1.line] }.uniq.sort
      assert_empty expected - report(path, "-o", "summary-by-line").scan(%r{(/app/\S+):(-?\d+)$}).map { [_1, _2.to_i] }
      [%w[summary --limit 0], %w[calltree], %w[flamegraph]].each do |format, *flags|
        text = report(path, "-o", format, *flags)
        assert_equal %w[below.erb:-4 zero.erb:0], text.scan(/\w+\.erb\S*/).uniq.sort, format
        refute_match(/(eval_lines\.rb|cfunc\S+):0/, text, format)
      end
    end
    frames = JSON.parse(report("out.pprof", "-o", "speedscope"))["shared"]["frames"]
    assert_equal [-4, 0], frames.select { _1["name"].start_with?("View#") }.map { _1["line"] }.sort
    assert_empty below - JSON.parse(report("out.pprof", "-o", "firefox"))["threads"].first["frameTable"]["line"]
  end
end
