require_relative "bench"

# CPU per 150-frame sample with default settings: ours, the baseline walk's, rbspy's, stackprof's and
# Vernier's in turn on the same program. No start-up counts.
class SampleCostBench < Bench
  DEPTH = 150
  WINDOW = 10
  WARM_UP = 1
  # A daemon has by then read the process for its coverage, and takes it to have booted.
  OUR_WARM_UP = 22
  INNER_RATE = 4999
  BASELINE = ENV["BASELINE"]
  PERF_EVENT_PROGRAM = 7

  def run
    target = start(*ruby_command("mixed_stack.rb", DEPTH))
    raise "the workload is not #{DEPTH} frames deep" unless target.next_report == DEPTH

    rbspy = ENV["RBSPY"] || which("rbspy")
    puts "CPU per #{DEPTH}-frame sample at 99 Hz on Ruby #{ruby_version}: " \
         "median (and range) of #{ROUNDS} rounds of #{WINDOW} s"
    rounds = Array.new(ROUNDS) do
      inner = paused(target) { %w[stackprof vernier].map { |name| inside(name) } }
      [*ours(target, OUR_WARM_UP), BASELINE && baseline(target), rbspy && theirs(rbspy, target), *inner,
       ours(target, WARM_UP, INNER_RATE).sum]
    end
    walk, others, daemon, baseline, spy, stackprof, vernier, warm = rounds.transpose
    total = walk.zip(others, daemon).map(&:sum)

    print_row "rbloupe, the timers' BPF program", walk, "us"
    print_row "rbloupe, its other BPF programs", others, "us"
    print_row "rbloupe, daemon", daemon, "us"
    print_row "rbloupe, in all", total, "us"
    print_row "rbloupe at #{INNER_RATE} Hz, in all", warm, "us"
    compare "frame-by-frame walk", baseline, "use `make bench`", "over ours (goal: 4)" => [baseline, walk]
    compare "rbspy", spy, "put it on the PATH, or its path in RBSPY", "over ours (goal: 300; 600 on 3.4)" => [spy, total]
    { "stackprof" => stackprof, "Vernier" => vernier }.each do |name, costs|
      compare "#{name} at #{INNER_RATE} Hz", costs, "this Ruby cannot load it",
              "ours over it#{" (goal: 0.8)" if name == "stackprof"}" => [total, costs], "ours at its rate over it" => [warm, costs]
    end
  end

  private

  def compare(name, costs, cure, ratios)
    return puts "  Skipped #{name}: #{cure}." unless costs.all?

    print_row name, costs, "us"
    ratios.each { |title, (above, below)| print_row "  #{title}", above.zip(below).map { |a, b| a / b }, "x " }
  end

  # Returns the cost in the timers' program, in the other BPF programs, and in the daemon. A profiler that
  # gave up on the stack would look cheap, so the block says which samples are whole.
  def measure(target, program, warm_up, rate = nil, &whole)
    daemon = serve(target, rate: rate, program: program)
    daemon.await(target.pid)
    sleep warm_up
    before = timer_seconds(daemon)
    count, bpf, own = cost_over(daemon, WINDOW)
    walk = timer_seconds(daemon) - before
    samples = daemon.profile("last=1m").samples
    raise "too few whole stacks in #{samples}" unless samples.where(&whole).total > 0.9 * samples.total

    [walk, bpf - walk, own].map { |seconds| 1e6 * seconds / count }
  ensure
    daemon&.child&.kill
  end

  def timer_seconds(daemon) = Procfs.bpf_total(daemon.child.pid, "prog", "run_time_ns", type: PERF_EVENT_PROGRAM) / 1e9

  def ours(target, warm_up, rate = nil)
    measure(target, RBLOUPE, warm_up, rate) { |sample| sample.frames.size == DEPTH && !sample.has?("(unknown)") }
  end

  def baseline(target) = measure(target, BASELINE, WARM_UP) { |sample| sample.frames.size == DEPTH }.first

  def theirs(rbspy, target)
    duration = WINDOW + 2 * WARM_UP
    peer = start(rbspy, "record", "--pid", target.pid, "--duration", duration, "--silent",
                 "--format", "collapsed", "--file", "stacks", "--raw-file", "raw.gz")
    sleep WARM_UP
    raise "rbspy gave up: #{peer}" unless peer.running?

    before = Procfs.cpu_seconds(peer.pid)
    sleep WINDOW
    spent = Procfs.cpu_seconds(peer.pid) - before
    peer.wait
    samples = File.foreach(scratch("stacks")).sum { |line| line[/\d+$/].to_i }
    1e6 * spent / (samples * WINDOW.fdiv(duration))
  end

  # Vernier samples from a thread of its own, which should find a free core.
  def paused(target)
    target.signal("STOP")
    yield
  ensure
    target.signal("CONT")
  end

  def inside(name)
    return unless finish(*RUBY, "-r#{name}", "-e", "").status.success?

    program = start(*RUBY, "-r", fixture("inner_cost.rb"), fixture("mixed_stack.rb"), DEPTH, env: { "PROFILER" => name })
    program.next_report
    program.next_report
  end
end
