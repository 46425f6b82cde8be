require_relative "bench"

# Against OpenTelemetry's eBPF profiler. It reads every process on its host, so all of the comparison
# is in otel_guest.rb, and this only boots a guest for that.
class OtelBench < Bench
  # It follows C methods into native code, and runs out of tail calls before this program's 100th frame.
  DEPTH = ENV.fetch("OTEL_DEPTH", "60")

  def run
    peer, kernel = ENV.values_at("OTEL", "OTEL_KERNEL").map(&:to_s)
    return puts "Skipped OpenTelemetry's profiler: put the path of its ebpf-profiler in OTEL." if peer.empty?
    raise "OTEL is not a program: #{peer}" unless File.file?(peer) && File.executable?(peer)
    return puts "Skipped OpenTelemetry's profiler: use `make bench`, which fetches a kernel." if kernel.empty?

    system("#{ROOT}/test/vm/run", kernel, "env", "RBLOUPE=#{RBLOUPE}", "TEST_RUBY=#{RUBY.shelljoin}", "ROUNDS=#{ROUNDS}",
           RbConfig.ruby, "#{__dir__}/otel_guest.rb", File.expand_path(peer), DEPTH, exception: true)
  end
end
