require_relative "bench"
require_relative "../e2e/support/rails_app"

# What the daemon costs, at its defaults, over one 30 s profile of the loaded Rails app.
class RailsBench < Bench
  WINDOW = 30
  MB = 1e6

  def run
    RailsApp.obstacle(self)&.then { |reason| return puts "Skipped: #{reason}." }
    app = RailsApp.new(self)
    daemon = serve(app.master, rate: nil)
    app.workers.each { |pid| daemon.await(pid) }
    app.start_load(WINDOW + 5)
    with_bpf_stats do
      before = cost_of(daemon)
      samples = daemon.profile("seconds=#{WINDOW}").samples
      print_figures(daemon.child.pid, samples, *cost_of(daemon).zip(before).map { |now, earlier| now - earlier })
    end
  end

  private

  def print_figures(pid, samples, bpf, own)
    depth = samples.sum { |sample| sample.count * sample.frames.size } / samples.total
    puts "Rails under Puma, two workers, #{WINDOW} s: #{samples.total} samples, #{depth} frames on average"
    { "peak resident (goal: 40)" => [Procfs.peak_rss_bytes(pid) / MB, "MB"],
      "BPF maps" => [Procfs.bpf_total(pid, "map", "memlock") / MB, "MB"],
      "CPU per sample, BPF" => [1e6 * bpf / samples.total, "us"],
      "CPU per sample, daemon" => [1e6 * own / samples.total, "us"],
      "our CPU over the app's" => [100 * (bpf + own) / samples.seconds, "%"],
      "samples with an (unknown)" => [100.0 * samples.through("(unknown)").total / samples.total, "%"] }
      .each { |title, (value, unit)| puts format("  %-28s %9.2f %s", title, value, unit) }
  end
end
