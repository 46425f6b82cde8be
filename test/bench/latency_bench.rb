require_relative "bench"

# What `--always alloc` adds to the slowest runs of a short job. Two copies run at the same time, and one is profiled.
class LatencyBench < Bench
  SECONDS = 60

  def run
    probed, control = Array.new(2) { start_target("latency.rb") }
    serve(probed, rate: nil, flags: %w[--always alloc]).await(probed.pid)
    ours, plain = [probed, control].each { |twin| twin.tell("measure #{SECONDS}") }.tap { sleep SECONDS }.map(&:next_report)

    puts "CPU time of a job that only allocates, with --always alloc and without"
    %w[p50 p99 p99.9].zip(ours, plain) do |name, with, without|
      puts format("  %<name>-6s %<with>.2f ms against %<without>.2f ms: %<ratio>.2f times",
                  name: name, with: 1e3 * with, without: 1e3 * without, ratio: with / without)
    end
  end
end
