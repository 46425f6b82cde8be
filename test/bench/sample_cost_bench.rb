require_relative "bench"

# CPU per 150-frame sample with default settings: ours, the baseline walk's, rbspy's and stackprof's in
# turn on the same program. No start-up counts.
class SampleCostBench < Bench
  DEPTH = 150
  WINDOW = 10
  WARM_UP = 1
  STACKPROF_RATE = 4999
  BASELINE = ENV["BASELINE"]

  def run
    target = start(*ruby_command("mixed_stack.rb", DEPTH))
    raise "the workload is not #{DEPTH} frames deep" unless target.next_report == DEPTH

    rbspy = ENV["RBSPY"] || which("rbspy")
    puts "CPU per #{DEPTH}-frame sample at 99 Hz on Ruby #{ruby_version}: " \
         "median (and range) of #{ROUNDS} rounds of #{WINDOW} s"
    rounds = Array.new(ROUNDS) { [*ours(target), BASELINE && baseline(target), rbspy && theirs(rbspy, target), stackprof,
                                  ours(target, STACKPROF_RATE).sum] }
    bpf, daemon, walk, spy, inside, warm = rounds.transpose
    total = bpf.zip(daemon).map(&:sum)

    print_row "rbloupe, BPF programs", bpf, "us"
    print_row "rbloupe, daemon", daemon, "us"
    print_row "rbloupe, in all", total, "us"
    compare "frame-by-frame walk", walk, "our BPF (goal: 4)", bpf, "use `make bench`"
    compare "rbspy", spy, "ours (goal: 100; 200 on 3.4)", total, "put it on the PATH, or its path in RBSPY"
    compare "stackprof", inside, "ours (goal: 1)", total, "this Ruby lacks the gem"
    print_row "rbloupe at stackprof's rate, in all", warm, "us"
  end

  private

  def compare(name, theirs, title, ours, cure)
    return puts "  Skipped #{name}: #{cure}." unless theirs.all?

    print_row name, theirs, "us"
    print_row "  over #{title}", theirs.zip(ours).map { |a, b| a / b }, "x "
  end

  # A profiler that gave up on the stack would look cheap, so the block says which samples are whole.
  def measure(target, program, rate = nil, &whole)
    daemon = serve(target, rate: rate, program: program)
    daemon.await(target.pid)
    sleep WARM_UP
    cost_per_sample(daemon, WINDOW).tap do
      samples = daemon.profile("last=1m").samples
      raise "too few whole stacks in #{samples}" unless samples.where(&whole).total > 0.9 * samples.total
    end
  ensure
    daemon&.child&.kill
  end

  def ours(target, rate = nil)
    measure(target, RBLOUPE, rate) { |sample| sample.frames.size == DEPTH && !sample.has?("(unknown)") }
  end

  def baseline(target) = measure(target, BASELINE) { |sample| sample.frames.size == DEPTH }.first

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

  def stackprof
    return unless finish(*RUBY, "-rstackprof", "-e", "").status.success?

    program = start(*RUBY, "-r", fixture("stackprof_cost.rb"), fixture("mixed_stack.rb"), DEPTH)
    program.next_report
    program.next_report
  end
end
