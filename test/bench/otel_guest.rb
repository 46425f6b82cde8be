# Usage: otel_guest.rb EBPF-PROFILER FRAMES   What otel_bench.rb runs in its guest.
mounts = File.read("/proc/mounts")
unless mounts.match?(%r{^job /run/job 9p }) && mounts.match?(%r{^overlay / overlay \S*lowerdir=/system,})
  abort "OpenTelemetry's profiler reads every process on its host, so this runs only under test/vm/run."
end

require "etc"
require "set"
require_relative "bench"
require_relative "otlp_receiver"

# The two profilers in turn on the same program, each with its defaults but for the peer's rate.
class OtelGuest < Bench
  PEER = ARGV.fetch(0)
  DEPTH = Integer(ARGV.fetch(1))
  WINDOW = 10
  WARM_UP = 6
  STARTS = 3
  BLOCK = /\Ablock (\(\d+ levels\) )?in /

  Peer = Struct.new(:child)
  # `stacks` are the program's, one for each sample. `samples` counts those of every process.
  Turn = Struct.new(:bpf, :agent, :megabytes, :stacks, :samples) do
    def total = bpf + agent
  end

  def run
    finish!("mount", "-t", "tracefs", "tracefs", "/sys/kernel/tracing")
    account = rubys_account
    target = start_target("mixed_stack.rb", DEPTH)
    puts "#{DEPTH} frames at 99 Hz on Ruby #{ruby_version} and an emulated Linux #{Etc.uname[:release]}, where " \
         "only ratios mean anything: median (and range) of #{ROUNDS} rounds of #{WINDOW} s"
    rounds = (1..ROUNDS).map { |round| [ours(target), theirs(target)].tap { puts "  Round #{round} is done." } }

    ["rbloupe", "OpenTelemetry's profiler"].zip(rounds.transpose) do |name, turns|
      puts name
      print_cost(turns)
      print_names(turns.flat_map(&:stacks), account)
    end
    puts "OpenTelemetry's over rbloupe"
    { bpf: "BPF programs", agent: "agent", total: "in all", megabytes: "peak memory" }.each do |part, title|
      print_row title, rounds.map { |us, them| them.send(part) / us.send(part) }, "x "
    end
  end

  private

  # With Ruby 3.4's labels, which from then on must be Ruby's own.
  def rubys_account
    tracer = finish!(*RUBY, "--disable-gems", "-r", fixture("mixed_stack_account.rb"), fixture("mixed_stack.rb"), DEPTH)
    raise "the workload is not #{DEPTH} frames deep" unless tracer.next_report == DEPTH

    tracer.next_report.map do |stack|
      stack.map do |label, method, owner|
        name = "#{label[BLOCK]}#{"#{owner}#" unless owner.empty?}#{method}"
        raise "the trace says #{name}, but Ruby #{label}" if label.include?("#") && label != name

        name
      end
    end
  end

  def ours(target)
    daemon = serve(target, rate: nil)
    daemon.await(target.pid)
    sleep WARM_UP
    cost = cost_per_sample(daemon, WINDOW)
    megabytes = peak_megabytes(daemon)
    stacks = daemon.profile("seconds=#{WINDOW / 2}").samples.flat_map { |sample| [sample.names] * sample.count }
    Turn.new(*cost, megabytes, stacks, stacks.size)
  ensure
    daemon&.child&.kill
  end

  # It cannot be held to one process, so its cost is spread over all its samples, those of itself too.
  def theirs(target)
    receiver = OtlpReceiver.new
    peer = Peer.new(start_peer(receiver))
    sleep WARM_UP
    await_report(peer, receiver)
    receiver.requests.clear
    (from, *before), (to, *after) = with_bpf_stats do
      [0, WINDOW].map { |seconds| sleep(seconds).then { [Time.now.to_f, *cost_of(peer)] } }
    end
    megabytes = peak_megabytes(peer)
    sleep 2
    await_report(peer, receiver)
    peer.child.kill
    raise "reports were lost by #{peer.child}" if peer.child.stderr.include?("Request failed")

    ticks = receiver.ticks
    raise "the reports stop short of the window's end" if ticks.none? { |tick| tick.time > to }

    ticks.select! { |tick| tick.time.between?(from, to) }
    cost = after.zip(before).map { |now, earlier| 1e6 * (now - earlier) / ticks.size }
    Turn.new(*cost, megabytes, ticks.select { |tick| tick.pid == target.pid }.map(&:names), ticks.size)
  ensure
    peer&.child&.kill
    receiver&.close
  end

  # Under emulation its look at the kernel sometimes fails. Without jitter, a window holds two reports.
  def start_peer(receiver)
    STARTS.times do
      child = start(PEER, "-collection-agent", receiver.address, "-disable-tls",
                    "-samples-per-second", 99, "-reporter-jitter", 0)
      slowly(child, "start") { child.stderr.include?("Attached sched monitor") || !child.running? }
      return child if child.running?

      puts "No start for #{child}"
    end
    raise "#{PEER} failed to start #{STARTS} times"
  end

  def await_report(peer, receiver)
    count = receiver.requests.size
    slowly(peer.child, "report") { receiver.requests.size > count }
  end

  # Polling at the usual pace would take much of an emulated CPU.
  def slowly(child, what) = child.wait_for(what) { sleep(0.5) && yield }

  def print_cost(turns)
    print_row "CPU per sample, BPF programs", turns.map(&:bpf), "us"
    print_row "CPU per sample, agent", turns.map(&:agent), "us"
    print_row "Peak memory, with BPF maps", turns.map(&:megabytes), "MB"
    print_share "Samples that are of the program", turns.sum { |turn| turn.stacks.size }, turns.sum(&:samples)
  end

  # A frame is right if Ruby's account has its name anywhere; a stack must also have them in order.
  # Every sample counts, so the few that fall between two leaves count against both profilers.
  def print_names(stacks, account)
    return puts "  It found no Ruby frame, so its cost is not that of the same work." if stacks.all?(&:empty?)

    plain = Hash.new { |names, name| names[name] = name.sub(BLOCK, "") }
    right = account.to_set { |stack| stack.map(&plain) }
    known = right.flat_map(&:itself).to_set
    frames = stacks.flatten
    print_share "Frames: right class and method", frames.count { |name| known.include?(plain[name]) }, frames.size
    print_share "Stacks: all #{DEPTH} frames", stacks.count { |stack| stack.size == DEPTH }, stacks.size
    print_share "Stacks: every class and method", stacks.count { |stack| right.include?(stack.map(&plain)) }, stacks.size
    print_share "Stacks: every `block in` too", stacks.count { |stack| account.include?(stack) }, stacks.size
    usual = median(stacks.map(&:size))
    puts "  It cut the stacks short, to a median of #{usual.round} frames, and so did less work." if usual < DEPTH
  end

  def print_share(title, part, whole) = puts(format("  %-36s %9.1f %%   of %d", title, 100.0 * part / whole, whole))
end

$stdout.sync = true
bench = OtelGuest.new
begin
  bench.run
ensure
  bench.clean_up
end
