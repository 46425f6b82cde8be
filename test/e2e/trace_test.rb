require_relative "helper"
require_relative "../builds/support/doctor"

# `rbloupe trace`, against the traced program's own account.
class TraceTest < EndToEndTest
  include Doctor

  Step = Struct.new(:pid, :thread, :depth, :arrow, :name, :place, :took)
  STEP = %r{^[\d:.]{15} (\d+)/\d+ +(\S.{9}) ( *)(->|<-) (.+?)  (\S+:\d+)(?:  ([\d.]+ [mu]?s))?$}

  # It notes each entry and return of a Job method with the depth of its fiber's stack.
  FLOW = <<~'RUBY'.freeze
    class Job
      def leaf; end
      def plain; unmatched { leaf }; end
      def unmatched; yield; end
      def failing; raise "no"; end
      def middle; [1].each { failing }; end
      def rescuing; middle; rescue; leaf; end
      def throwing; throw :out; end
      def catching; catch(:out) { throwing }; leaf; end
      def pausing; Fiber.yield; leaf; end
      def resuming; fiber = Fiber.new { pausing }; fiber.resume; leaf; fiber.resume; end
      def all; plain; rescuing; catching; resuming; end
    end
    account = Hash.new { |hash, name| hash[name] = [] }
    TracePoint.new(:call, :return) do |point|
      next unless point.defined_class == Job && point.method_id != :unmatched
      depth = Thread.current[:depth] || 0
      Thread.current[:depth] = depth + (point.event == :call ? 1 : -1)
      account[Thread.current.name] << (point.event == :call ? [depth, "->"] : [depth - 1, "<-"]) + ["Job##{point.method_id}"]
    end.enable
    %w[one two].map { |name| Thread.new { Thread.current.name = name; Job.new.all } }.each(&:join)
    File.binwrite("account", Marshal.dump({}.merge(account)))
  RUBY

  def test_the_flow_is_right_across_exceptions_throw_fibers_and_threads
    tracer = trace("calls", "--match", "^Job#[^u]", "--", *script(FLOW))
    shown = steps(tracer).group_by(&:thread).transform_values { |all| all.map { |s| [s.depth, s.arrow, s.name] } }
    assert_equal Marshal.load(File.binread(scratch("account"))), shown
    assert_equal %w[2 1 2 1], tracer.stdout.scan(/ one +== fiber (\d+)$/).flatten
    steps(tracer).each { |step| assert_equal step.arrow == "<-", !step.took.nil?, step }
  end

  def test_c_methods_nest_with_the_place_of_their_call_and_the_preamble_is_hidden
    tracer = trace("calls", "--", *script("def outer\n  [1].each { inner }\nend\ndef inner; end\nouter\n"))
    flow = steps(tracer).drop_while { |step| step.name != "Object#outer" }.first(3)
    assert_equal [[0, "Object#outer", "1"], [1, "Array#each", "2"], [2, "Object#inner", "4"]],
                 flow.map { |step| [step.depth - flow[0].depth, step.name, step.place[/script\.rb:(\d+)/, 1]] }
    refute_match(/preamble/, tracer.stdout)
  end

  def test_a_c_method_ends_where_a_break_or_an_exception_leaves_it
    tracer = trace("calls", "--match", "#(each|Integer|after)$", "--",
                   *script("def after; end\n[1].each { break }\nsleep 0.5\nbegin; Integer('x'); rescue; after; end\n"))
    flow = steps(tracer).last(6)
    assert_equal [[0, "->", "Array#each"], [0, "<-", "Array#each"], [0, "->", "Kernel#Integer"],
                  [0, "<-", "Kernel#Integer"], [0, "->", "Object#after"], [0, "<-", "Object#after"]],
                 flow.map { |step| [step.depth, step.arrow, step.name] }
    assert_equal "2", flow[1].place[/script\.rb:(\d+)/, 1]
  end

  def test_forks_and_execs_are_traced_from_their_first_call_and_rubyopt_is_kept
    File.write(scratch("own.rb"), "def mark; end\n")
    program = "mark; Process.wait(fork { mark }); exec(*ARGV, '--disable-gems', '-e', 'mark; exit 3')"
    tracer = finish(RBLOUPE, "trace", "calls", "-m", "mark", "--", *script(program), *RUBY,
                    env: { "RUBYOPT" => "-r./own.rb", "TMPDIR" => public_scratch })
    assert_exit 3, tracer
    assert_equal [1, 2], steps(tracer).select { |step| step.arrow == "->" }.map(&:pid).tally.values.sort
    assert_empty Dir[scratch("rbloupe-*")]
  end

  def test_a_ruby_that_starts_after_the_trace_runs_untouched
    late = [*RUBY, "--disable-gems", "-e", "p $LOADED_FEATURES.grep(/rbloupe_calls/).size"]
    tracer = start(RBLOUPE, "trace", "calls", "-d", "1ms", "--", "sh", "-c",
                   "exec 3<&0; (read line <&3; #{late.shelljoin}) &", env: { "TMPDIR" => public_scratch })
    assert_exit 0, tracer
    tracer.tell("go")
    assert_equal "0\n", Patience.wait_for(-> { "the late Ruby of #{tracer}" }) { tracer.stdout[/.*\n/] }
  end

  def test_a_running_process_gives_c_methods_until_the_reader_leaves
    skip_without_call_probes
    target = start(*script("$stdout.sync = true; puts 1; def step; sleep 0.001; end; loop { step }")).tap(&:next_report)
    reader, writer = IO.pipe
    tracer = start(RBLOUPE, "trace", "calls", "--pid", target.pid, out: writer)
    writer.close
    assert_equal ["Kernel#sleep"], Array.new(9) { reader.readline }.join.scan(STEP).map { |step| step[4] }.uniq
    reader.close
    assert_exit 0, tracer
    assert_match(/only C methods .*TracePoint/, tracer.stderr)
  end

  def test_every_collection_is_printed_and_summed
    target = start(*script("def tidy\n  GC.start\nend\n$stdout.sync = true; GC.start; puts 1; gets; 20.times { tidy }; puts 2; gets"))
    target.next_report
    tracer = start(RBLOUPE, "trace", "gc", "--pid", target.pid, "--match", "tidy")
    tracer.wait_for("its start") { tracer.stderr.match?(/tracing gc|cannot trace/) }
    skip tracer.stderr if tracer.stderr.include?("sampling shows no single events")
    target.tell("go")
    target.next_report
    tracer.signal("INT")
    assert_exit 0, tracer

    pauses = tracer.stdout.scan(%r{ #{target.pid}/\d+ +main +major +force +(mark|sweep) +([\d.]+) ms  GC\.start from Object#tidy  \S*script\.rb:2$})
    durations = pauses.map { |_, milliseconds| milliseconds.to_f }
    figures = tracer.stdout.scan(/^(\w+) +([\d.]+)/).to_h.transform_values(&:to_f)
    assert_equal 20, pauses.count { |phase, _| phase == "mark" }, tracer.stdout
    assert_equal [pauses.size, *durations.minmax], figures.values_at("count", "min", "max")
    assert_in_delta durations.sum / pauses.size, figures["mean"], 0.002
    assert_equal pauses.size, tracer.stdout.scan(/(\d+) \|\**\s*\|$/).flatten.sum(&:to_i)
  end

  def test_wrong_usage_names_the_cause
    { [] => /gc or calls/, %w[heap -- true] => /'heap'/, %w[gc] => /--pid/, %w[gc calls] => /'calls'/,
      %w[calls --match ( -- true] => /--match: .*regular expression/, %w[-d 0 gc -- true] => /--duration/ }.each do |args, cause|
      tracer = finish(RBLOUPE, "trace", *args)
      assert_exit 2, tracer
      assert_match cause, tracer.stderr
    end
  end

  private

  def public_scratch = scratch.tap { |path| File.chmod(0o755, path) }
  def script(source) = [*RUBY, "--disable-gems", scratch("script.rb").tap { |path| File.write(path, source) }]

  def trace(*args) = finish!(RBLOUPE, "trace", *args)

  def skip_without_call_probes
    _, process = doctor("--pid", start_target("idle.rb").pid, status: 0)
    skip "calls: #{process["calls"].text}" unless process["calls"].verdict == "ok"
  end

  def steps(tracer)
    tracer.stdout.scan(STEP).map { |pid, thread, indent, *rest| Step.new(pid, thread.strip, indent.size / 2, *rest) }
  end
end
