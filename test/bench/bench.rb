require_relative "../e2e/support/harness"

# A benchmark is a subclass with a `run` that prints its figures.
class Bench
  include Harness

  ROUNDS = Integer(ENV.fetch("ROUNDS", 3))
  # A command prefix, for a daemon that must get its CPU among many busy processes.
  FAVOURED = %w[nice -n -19].freeze
  MAX_SPOILED = 0.02
  SYS_BPF = RUBY_PLATFORM.start_with?("aarch64") ? 280 : 321
  BPF_ENABLE_STATS = 32

  def self.all = @all ||= []

  def self.inherited(kind)
    super
    Bench.all << kind
  end

  def median(values) = values.sort.values_at((values.size - 1) / 2, values.size / 2).sum / 2.0

  def print_row(title, values, unit)
    puts format("  %-36s %9.4g %s  (%.4g to %.4g)", title, median(values), unit, *values.minmax)
  end

  # The kernel times BPF programs only while someone holds this descriptor.
  def with_bpf_stats
    run_times = [0].pack("L")
    stats = IO.new(syscall(SYS_BPF, BPF_ENABLE_STATS, [run_times].pack("P").unpack1("J"), run_times.size))
    yield
  ensure
    stats&.close
  end

  # What a daemon costs while it only keeps history: the samples, and the CPU seconds of its BPF
  # programs and of itself. Whole windows of history fit in `seconds`.
  def cost_over(daemon, seconds)
    with_bpf_stats do
      samples = -> { daemon.metrics.fetch("rbloupe_samples_total").to_i }
      taken = samples.call
      before = cost_of(daemon)
      sleep seconds
      spent = cost_of(daemon).zip(before).map { |now, earlier| now - earlier }
      [samples.call - taken, *spent]
    end
  end

  # The same as microseconds for each sample.
  def cost_per_sample(daemon, seconds)
    samples, *spent = cost_over(daemon, seconds)
    spent.map { |part| 1e6 * part / samples }
  end

  # A sample that is lost or left unnamed costs next to nothing.
  def check_names(daemon, flaws = %w[lost unnamed])
    metrics = daemon.metrics
    taken = metrics.fetch("rbloupe_samples_total")
    spoiled = metrics.sum { |name, count| flaws.include?(name[/\Arbloupe_samples_(\w+)_total/, 1]) ? count : 0 }
    raise "#{spoiled.round} of #{taken.round} samples were #{flaws.join(" or ")}" if spoiled > MAX_SPOILED * taken
  end

  def peak_megabytes(daemon)
    pid = daemon.child.pid
    (Procfs.family_peak_bytes(pid) + Procfs.bpf_total(pid, "map", "memlock")) / 1e6
  end

  # CPU seconds so far: in all of a daemon's BPF programs, and in the daemon and its child processes.
  def cost_of(daemon)
    pid = daemon.child.pid
    [Procfs.bpf_total(pid, "prog", "run_time_ns") / 1e9, Procfs.family_cpu_seconds(pid)]
  end
end
