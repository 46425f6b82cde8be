require_relative "bench"
require_relative "../e2e/support/rails_app"

# The daemon's readings of coverage, by the CPU time of its workers against a twin's that takes none.
class CoverageBench < Bench
  WORKERS = 32
  WINDOW = Integer(ENV.fetch("WINDOW", 600))

  def run
    app = RailsApp.new(self, workers: WORKERS)
    reading, twin = [[], ["--no-coverage"]].map { |flags| serve(app.master, rate: nil, flags: [*flags, "--no-requests"]) }
    app.workers.each { |pid| [reading, twin].each { _1.await(pid) } }
    before = [reading, twin].map { workers_seconds(_1) }
    WINDOW.times { app.get("/posts").then { sleep 1 } }
    spent = [reading, twin].map { workers_seconds(_1) }.zip(before).map { |now, earlier| now - earlier }

    puts "Coverage of #{WORKERS} Rails workers over #{WINDOW} s, in percent of a core (goal: 0.05)"
    print_row "by the daemon's own count", [100 * reading.metrics.fetch("rbloupe_coverage_cpu_seconds_total").to_f / WINDOW], "% "
    print_row "its workers, over the twin's", [100 * spent.reduce(:-) / WINDOW], "% "
  end

  private

  def workers_seconds(daemon)
    Procfs.family_cpu_seconds(daemon.child.pid) - daemon.metrics.fetch("process_cpu_seconds_total")
  end
end
