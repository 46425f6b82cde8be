require_relative "bench"
require_relative "../e2e/support/rails_app"

# What the daemon costs on the loaded Rails app with default settings, and its memory with 200 workers.
class RailsBench < Bench
  WINDOW = 10
  WARM_UP = 30
  CROWD = 200
  # Two cores then give each of them as many samples as a core of its own would in 20 s.
  CROWD_RATE = 9900
  CROWD_SECONDS = 20

  def run
    RailsApp.obstacle(self)&.then { |reason| return puts "Skipped: #{reason}." }
    two_workers
    clean_up
    crowd
  end

  private

  def loaded(workers, seconds, rate)
    app = RailsApp.new(self, workers: workers)
    daemon = serve(app.master, rate: rate, prefix: workers == CROWD ? FAVOURED : [])
    daemon.await(app.workers.last)
    app.start_load(seconds + 5, connections: 4 * workers)
    daemon
  end

  def two_workers
    daemon = loaded(2, WARM_UP + ROUNDS * WINDOW, nil)
    cold = cost_per_sample(daemon, WARM_UP)
    bpf, own = Array.new(ROUNDS) { cost_per_sample(daemon, WINDOW) }.transpose
    memory = peak_megabytes(daemon)
    samples = daemon.profile("last=1h").samples
    share = ->(microseconds) { 100 * microseconds * 99 / 1e6 }

    puts "Rails under Puma, two workers: #{samples.total} samples, " \
         "#{samples.sum { |sample| sample.count * sample.frames.size } / samples.total} frames on average"
    print_row "BPF programs, each sample", bpf, "us"
    print_row "daemon, each sample", own, "us"
    print_row "over the app's CPU (goal: 0.5)", bpf.zip(own).map { |parts| share.call(parts.sum) }, "% "
    print_row "the same, in the first #{WARM_UP} s", [share.call(cold.sum)], "% "
    print_row "peak memory with maps (goal: 40)", [memory], "MB"
    print_row "samples with an (unknown)", [100.0 * samples.through("(unknown)").total / samples.total], "% "
  end

  def crowd
    free = File.read("/proc/meminfo")[/^MemAvailable:\s*(\d+)/, 1].to_i / 1e6
    return puts "  Skipped #{CROWD} workers: they need 16 GB of free memory." if free < 16

    daemon = loaded(CROWD, CROWD_SECONDS, CROWD_RATE)
    samples, = cost_over(daemon, CROWD_SECONDS)
    print_row "#{CROWD} workers, #{samples} samples (goal: 150)", [peak_megabytes(daemon)], "MB"
  end
end
