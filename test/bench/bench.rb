require_relative "../e2e/support/harness"

# A benchmark is a subclass with a `run` that prints its figures.
class Bench
  include Harness

  BPF_STATS = "/proc/sys/kernel/bpf_stats_enabled".freeze

  def self.all = @all ||= []

  def self.inherited(kind)
    super
    Bench.all << kind
  end

  def median(values) = values.sort.values_at((values.size - 1) / 2, values.size / 2).sum / 2.0

  def print_row(title, values, unit)
    puts format("  %-28s %9.1f %s  (%.1f to %.1f)", title, median(values), unit, *values.minmax)
  end

  # The kernel times BPF programs only while this is on.
  def with_bpf_stats
    before = File.read(BPF_STATS)
    File.write(BPF_STATS, "1")
    yield
  ensure
    File.write(BPF_STATS, before) if before
  end

  # CPU seconds so far: in all of a daemon's BPF programs, and in the daemon itself.
  def cost_of(daemon)
    pid = daemon.child.pid
    [Procfs.bpf_total(pid, "prog", "run_time_ns") / 1e9, Procfs.cpu_seconds(pid)]
  end
end
