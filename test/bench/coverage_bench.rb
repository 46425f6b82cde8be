require_relative "bench"
require_relative "../e2e/support/rails_app"

# The daemon's readings of coverage. Their workers exit unwaited for, so only it knows their CPU time.
class CoverageBench < Bench
  WORKERS = 32
  WINDOW = Integer(ENV.fetch("WINDOW", 600))

  def run
    app = RailsApp.new(self, workers: WORKERS)
    daemon = serve(app.master, rate: nil)
    app.workers.each { daemon.await(_1) }
    WINDOW.times { app.get("/posts").then { sleep 1 } }
    seconds = daemon.metrics.fetch("rbloupe_coverage_cpu_seconds_total").to_f
    raise "no process was read" unless seconds.positive?

    puts "Coverage of #{WORKERS} Rails workers over #{WINDOW} s"
    print_row "percent of a core (goal: 0.05)", [100 * seconds / WINDOW], "% "
  end
end
