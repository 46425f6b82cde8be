require_relative "bench"

# CPU per 150-frame sample at the default rate, ours and rbspy's in turn on the same process.
# Neither one's start-up counts.
class SampleCostBench < Bench
  DEPTH = 150
  ROUNDS = 5
  WINDOW = 10
  WARM_UP = 1

  def run
    target = start(*ruby_command("mixed_stack.rb", DEPTH))
    raise "the workload is not #{DEPTH} frames deep" unless target.next_report == DEPTH

    rbspy = ENV["RBSPY"] || which("rbspy")
    puts "CPU per #{DEPTH}-frame sample at 99 Hz on Ruby #{ruby_version}: " \
         "median (and range) of #{ROUNDS} rounds of #{WINDOW} s"
    rounds = Array.new(ROUNDS) { [*ours(target), rbspy && theirs(rbspy, target)] }
    bpf, daemon, peer = rounds.transpose
    total = bpf.zip(daemon).map(&:sum)

    print_row "rbloupe, BPF programs", bpf, "us"
    print_row "rbloupe, daemon", daemon, "us"
    print_row "rbloupe, in all", total, "us"
    return puts "  Skipped rbspy: put it on the PATH, or its path in RBSPY." unless rbspy

    print_row finish!(rbspy, "--version").stdout.chomp, peer, "us"
    print_row "rbspy / rbloupe (goal: 50)", peer.zip(total).map { |a, b| a / b }, "x "
  end

  private

  def ours(target)
    daemon = serve(target, rate: nil)
    daemon.await(target.pid)
    daemon.profile("seconds=#{WARM_UP}")
    with_bpf_stats do
      before = cost_of(daemon)
      samples = daemon.profile("seconds=#{WINDOW}").samples
      spent = cost_of(daemon).zip(before).map { |now, earlier| now - earlier }
      check_whole(samples)
      spent.map { |seconds| 1e6 * seconds / samples.total }
    end
  ensure
    daemon&.child&.kill
  end

  # A profiler that gave up on the stack would look cheap.
  def check_whole(samples)
    whole = samples.where { |sample| sample.frames.size == DEPTH && !sample.has?("(unknown)") }
    raise "too few whole stacks in #{samples}" unless whole.total > 0.9 * samples.total
  end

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
end
