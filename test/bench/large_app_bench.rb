require_relative "bench"

# What a large forked app costs from cold with default settings, while every name is still to be read, and once warm.
class LargeAppBench < Bench
  SECONDS = 30
  WORKERS = 48
  CROWD = 64
  WARM_UP = 120

  Round = Struct.new(:cost, :cost_with_start, :spoiled, :megabytes)

  def run
    puts "50,000 methods at 99 Hz on Ruby #{ruby_version}, the first #{SECONDS} s: median (and range) of #{ROUNDS} rounds"
    [WORKERS, CROWD].product(%i[before after]) do |workers, attached|
      rounds = Array.new(ROUNDS) { with_bpf_stats { round(workers, attached) } }
      puts "#{workers} workers, attached #{attached} the forks"
      print_row "over the app's CPU (goal: 3)", rounds.map(&:cost), "% "
      print_row "  with the daemon's start", rounds.map(&:cost_with_start), "% "
      print_row "unnamed or lost (goal: 0.5)", rounds.map(&:spoiled), "% "
      print_row "peak resident#{" (goal: 60)" if workers == CROWD}", rounds.map(&:megabytes), "MB"
    end
    puts "#{WORKERS} workers, after #{WARM_UP} s"
    print_row "over the app's CPU (goal: 1)", warm_costs, "% "
  end

  private

  def round(workers, attached)
    master = start_target("large_app.rb", workers)
    pids = fork_workers(master) if attached == :after
    daemon = serve(master, rate: nil)
    daemon.await(master.pid) if attached == :before
    at_start = cost_of(daemon).sum
    ran = pids ? app_seconds(pids) : 0
    pids ||= fork_workers(master)
    bytes = peak_bytes_over(daemon, SECONDS)
    spent = cost_of(daemon).sum
    ran = app_seconds(pids) - ran
    Round.new(100 * (spent - at_start) / ran, 100 * spent / ran, 100 * spoiled_share(daemon), bytes / 1e6)
  ensure
    clean_up
  end

  def warm_costs
    master = start_target("large_app.rb", WORKERS)
    daemon = serve(master, rate: nil)
    daemon.await(master.pid)
    pids = fork_workers(master)
    sleep WARM_UP
    Array.new(ROUNDS) do
      before = app_seconds(pids)
      100 * cost_over(daemon, SECONDS).drop(1).sum / (app_seconds(pids) - before)
    end
  end

  def fork_workers(master)
    master.tell("go")
    master.next_report
  end

  def app_seconds(pids) = pids.sum { |pid| Procfs.cpu_seconds(pid) }

  # The kernel keeps no peak of the children's private memory, so it is watched.
  def peak_bytes_over(daemon, seconds)
    finish = Patience.now + seconds
    peak = 0
    while Patience.now < finish
      sleep 0.25
      peak = [peak, Procfs.family_peak_bytes(daemon.child.pid)].max
    end
    peak
  end

  def spoiled_share(daemon)
    metrics = daemon.metrics
    metrics.sum { |name, count| name.match?(/\Arbloupe_samples_(lost|unnamed)_total/) ? count : 0 }
           .fdiv(metrics.fetch("rbloupe_samples_total"))
  end
end
