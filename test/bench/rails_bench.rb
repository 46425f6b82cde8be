require_relative "bench"
require_relative "../e2e/support/rails_app"

# What the daemon costs on the loaded Rails app with default settings, and its memory with 200 workers.
class RailsBench < Bench
  WINDOW = 30
  WARM_UP = 30
  # History is merged once in that time.
  SECONDS = 300
  CROWD = 200
  CROWD_RATE = 4999
  # Each has then had about as many samples as a core of its own would give it in 30 s.
  CROWD_SECONDS = 90
  MERGE_PERIOD = 300

  def run
    RailsApp.obstacle(self)&.then { |reason| return puts "Skipped: #{reason}." }
    two_workers
    clean_up
    crowd
  end

  private

  def loaded(workers, seconds, rate)
    app = RailsApp.new(self, workers: workers)
    daemon = serve(app.master, rate: rate, prefix: workers == CROWD ? FAVOURED : [],
                               env: { "RBLOUPE_DATA_DIR" => scratch("history-#{workers}") })
    daemon.await(app.workers.last)
    app.start_load(seconds + 5, connections: [4 * workers, 400].min)
    daemon
  end

  def two_workers
    daemon = loaded(2, WARM_UP + SECONDS, nil)
    cold = cost_per_sample(daemon, WARM_UP)
    rounds = Array.new(SECONDS / WINDOW) { cost_over(daemon, WINDOW) }
    bpf, own = rounds.map { |count, *spent| spent.map { |part| 1e6 * part / count } }.transpose
    count, *spent = rounds.transpose.map(&:sum)
    memory = peak_megabytes(daemon)
    samples = daemon.profile("last=1h").samples
    share = ->(microseconds) { 100 * microseconds * 99 / 1e6 }

    puts "Rails under Puma, two workers: #{samples.total} samples, " \
         "#{samples.sum { |sample| sample.count * sample.frames.size } / samples.total} frames on average"
    print_row "BPF programs, each sample", bpf, "us"
    print_row "daemon, each sample", own, "us"
    print_row "over the app's CPU", bpf.zip(own).map { |parts| share.call(parts.sum) }, "% "
    print_row "  in all #{SECONDS} s (goal: 0.5)", [share.call(1e6 * spent.sum / count)], "% "
    print_row "  in the #{WARM_UP} s before", [share.call(cold.sum)], "% "
    print_row "peak memory with maps (goal: 40)", [memory], "MB"
    print_row "samples with an (unknown)", [100.0 * samples.through("(unknown)").total / samples.total], "% "
  end

  def crowd
    free = File.read("/proc/meminfo")[/^MemAvailable:\s*(\d+)/, 1].to_i / 1e6
    return puts "  Skipped #{CROWD} workers: they need 16 GB of free memory." if free < 16

    daemon = loaded(CROWD, CROWD_SECONDS + MERGE_PERIOD + 30, CROWD_RATE)
    sleep CROWD_SECONDS
    sleep MERGE_PERIOD - Time.now.to_f % MERGE_PERIOD # the merge follows the next window
    check_names(daemon, %w[unnamed]) # at this rate the ring overflows while the caches fill
    puts "#{CROWD} workers, after #{daemon.metrics.fetch("rbloupe_samples_total").to_i} samples at #{CROWD_RATE} Hz"
    print_row "peak memory with maps", [peak_megabytes(daemon)], "MB"
    merged = -> { Dir[scratch("history-#{CROWD}/v2/cpu-5m-*.rbh")].size }
    before = merged.call
    Patience.wait_for("a merge") { sleep(1) && merged.call > before }
    print_row "  with a merge (goal: 100)", [peak_megabytes(daemon)], "MB"
  end
end
