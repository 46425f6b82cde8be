require "shellwords"
require_relative "bench"

# What a daemon with default settings costs on Redmine under full load, from its start and once it is warm.
# REDMINE is a command prefix that runs its arguments in the directory of a Redmine which needs no login.
class RedmineBench < Bench
  WORKERS = 2
  PAGES = %w[/ /projects /issues /issues/1 /issues/7 /activity /issues/gantt /issues/calendar /search?q=a /issues.json].freeze
  APP_WARM_UP = 20
  MINUTE = 60
  # History is merged once in that time.
  SETTLED = 300

  def run
    prefix = ENV["REDMINE"]&.shellsplit or return puts "Skipped Redmine: set REDMINE to a command that runs programs in its directory."
    master, workers = start_loaded(prefix)
    sleep APP_WARM_UP
    daemon = serve(master, rate: nil)
    daemon.await(workers.last)
    start_up = cost_of(daemon).sum
    first = shares_over(daemon, workers, MINUTE)
    sleep SETTLED - MINUTE
    later = shares_over(daemon, workers, SETTLED)
    memory = peak_megabytes(daemon)
    check_names(daemon)
    describe(daemon)

    { "in the first minute (goal: 1.5)" => first, "after five (goal: 0.7)" => later }.each do |title, (bpf, own)|
      print_row title, [bpf + own], "% "
      print_row "  in BPF programs", [bpf], "% "
      print_row "  in the daemon", [own], "% "
    end
    print_row "the daemon's start", [start_up], "s "
    print_row "peak memory with maps", [memory], "MB"
  end

  private

  def start_loaded(prefix)
    master = start(*prefix, "bundle", "exec", "puma", "--config", "-", "--workers", WORKERS, "--threads", "3:3", "--preload",
                   "--environment", "production", "--bind", "tcp://127.0.0.1:0")
    workers = -> { master.stdout.scan(/Worker \d+ \(PID: (\d+)\) booted/).flatten.map(&:to_i).sort }
    master.wait_for("its workers") { workers.call.size == WORKERS }
    port = master.stdout[%r{Listening on http://127\.0\.0\.1:(\d+)}, 1]
    Net::HTTP.start("127.0.0.1", port, nil) { |http| PAGES.each { |page| http.get(page).value } }
    File.write(scratch("pages.lua"), <<~LUA)
      local pages, turn = {#{PAGES.map(&:inspect).join(", ")}}, 0
      request = function() turn = turn % #pages + 1; return wrk.format("GET", pages[turn], {Connection = "close"}) end
    LUA
    start("wrk", "--threads", 1, "--connections", 2 * WORKERS, "--duration", APP_WARM_UP + (2 * SETTLED) + MINUTE,
          "--script", scratch("pages.lua"), "http://127.0.0.1:#{port}")
    [master, workers.call]
  end

  # Percent of the workers' CPU time: in BPF programs, and in the daemon.
  def shares_over(daemon, workers, seconds)
    app = -> { workers.sum { |pid| Procfs.cpu_seconds(pid) } }
    before = app.call
    _, *spent = cost_over(daemon, seconds)
    spent.map { |part| 100 * part / (app.call - before) }
  end

  def describe(daemon)
    samples = daemon.profile("last=1m").samples
    requests = JSON.parse(daemon.get("/requests?last=1m").body)["endpoints"].sum { |row| row.fetch("count", 0) }

    puts "Redmine under Puma, #{WORKERS} workers, with CPU samples, requests, coverage and history on: our CPU over theirs"
    puts "  The last minute had #{requests.round} requests, and #{samples.total} samples of " \
         "#{samples.sum { |sample| sample.count * sample.frames.size } / samples.total} frames on average."
  end
end
