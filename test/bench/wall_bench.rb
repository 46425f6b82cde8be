require_relative "bench"

# What a wall profile at the default rate costs, for a process with many idle threads and a busy one.
class WallBench < Bench
  IDLE_THREADS = 500
  WINDOW = 10

  def run
    target = start_target("waits/stuck_and_busy.rb", IDLE_THREADS)
    daemon = serve(target, rate: nil)
    daemon.await(target.pid)
    daemon.profile("type=wall&seconds=1")
    puts "A 99 Hz wall profile of #{IDLE_THREADS} idle threads and a busy one on Ruby #{ruby_version}: " \
         "median (and range) of #{ROUNDS} rounds of #{WINDOW} s"
    bpf, own, switches = with_bpf_stats { Array.new(ROUNDS) { round(daemon) } }.transpose

    print_row "BPF programs", bpf, "% of a core"
    print_row "daemon", own, "% of a core"
    print_row "in all (goal: under 3)", bpf.zip(own).map(&:sum), "% of a core"
    print_row "the host's context switches", switches, "a second"
  end

  private

  def counters(daemon) = [*cost_of(daemon).map { |seconds| 100 * seconds }, File.read("/proc/stat")[/^ctxt (\d+)/, 1].to_i]

  def round(daemon)
    before = counters(daemon)
    samples = daemon.profile("type=wall&seconds=#{WINDOW}").samples
    rates = counters(daemon).zip(before).map { |now, earlier| (now - earlier).fdiv(WINDOW) }
    raise "idle time is missing from #{samples}" if samples.through("Kernel#sleep").seconds < IDLE_THREADS * WINDOW * 0.99

    rates
  end
end
