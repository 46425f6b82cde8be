require_relative "bench"
require_relative "../e2e/support/native"

# CPU per sample with native frames and without, in turn on the same process at the default rate.
class NativeBench < Bench
  include Native

  WINDOW = 10
  WARM_UP = 2
  RATE_HZ = 99

  def run
    puts "CPU per sample at #{RATE_HZ} Hz on Ruby #{ruby_version}: median (and range) of #{ROUNDS} rounds of #{WINDOW} s"
    compare("150 frames of Ruby", start_target("mixed_stack.rb", 150))
    compare("4 frames of Ruby, over SQLite and zlib", start_jobs("query", "compress"))
  end

  private

  def compare(title, target)
    daemon = serve(target, rate: nil)
    daemon.await(target.pid)
    daemon.profile("seconds=1")
    plain, native = with_bpf_stats { Array.new(ROUNDS) { [0, 1].map { |flag| cost(daemon, target, flag) } } }.transpose

    puts title
    { "plain" => plain, "native" => native }.each do |name, rounds|
      print_row "#{name}, BPF programs", rounds.map(&:first), "us"
      print_row "#{name}, daemon", rounds.map { _1[1] }, "us"
      print_row "#{name}, the first #{WARM_UP} s", rounds.map(&:last), "ms"
    end
    print_row "native / plain (goal: 3)", native.zip(plain).map { |a, b| a.first(2).sum / b.first(2).sum }, "x "
  ensure
    [daemon&.child, target].compact.each(&:kill)
  end

  # A request starts by reading symbols, so its first seconds are counted apart. Returns
  # microseconds a sample in BPF and in the daemon, and the milliseconds of that start.
  def cost(daemon, target, flag)
    at_first = cost_of(daemon)
    request = Thread.new { daemon.profile("seconds=#{WARM_UP + WINDOW}&native=#{flag}") }
    sleep WARM_UP
    before = cost_of(daemon)
    ran = Procfs.cpu_seconds(target.pid)
    sleep WINDOW
    ticks = RATE_HZ * (Procfs.cpu_seconds(target.pid) - ran)
    check_unwound(request.value.samples, flag)
    [*cost_of(daemon).zip(before).map { |now, earlier| 1e6 * (now - earlier) / ticks }, 1e3 * (before.sum - at_first.sum)]
  end

  # A profiler that gave up on the stack would look cheap.
  def check_unwound(samples, flag)
    unwound = samples.where { |sample| sample.frames.any? { |frame| frame.file.match?(%r{\.so\b|/ruby\z}) } }
    raise "too few native frames in #{samples}" if unwound.total < 0.9 * flag * samples.total
  end
end
