require_relative "bench"
require_relative "../e2e/support/rails_app"

# The daemon's memory beside 200 loaded workers of the Rails app, with default settings but for the rate.
class RailsBench < Bench
  WORKERS = 200
  RATE = 4999
  # Each has then had about as many samples as a core of its own would give it in 30 s.
  SECONDS = 90
  MERGE_PERIOD = 300

  def run
    RailsApp.obstacle(self)&.then { |reason| return puts "Skipped: #{reason}." }
    free = File.read("/proc/meminfo")[/^MemAvailable:\s*(\d+)/, 1].to_i / 1e6
    return puts "Skipped #{WORKERS} workers: they need 16 GB of free memory." if free < 16

    daemon = loaded
    sleep SECONDS
    sleep MERGE_PERIOD - Time.now.to_f % MERGE_PERIOD # the merge follows the next window
    check_names(daemon, %w[unnamed]) # at this rate the ring overflows while the caches fill
    puts "#{WORKERS} workers, after #{daemon.metrics.fetch("rbloupe_samples_total").to_i} samples at #{RATE} Hz"
    print_row "peak memory with maps", [peak_megabytes(daemon)], "MB"
    merged = -> { Dir[scratch("history/v2/cpu-5m-*.rbh")].size }
    before = merged.call
    Patience.wait_for("a merge") { sleep(1) && merged.call > before }
    print_row "  with a merge (goal: 100)", [peak_megabytes(daemon)], "MB"
  end

  private

  def loaded
    app = RailsApp.new(self, workers: WORKERS)
    daemon = serve(app.master, rate: RATE, prefix: FAVOURED, env: { "RBLOUPE_DATA_DIR" => scratch("history") })
    daemon.await(app.workers.last)
    app.start_load(SECONDS + MERGE_PERIOD + 35, connections: 400)
    daemon
  end
end
