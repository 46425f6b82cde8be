require_relative "bench"

# How the cost of a sample grows with the stack's depth and with the number of busy processes, what the
# timer alone costs, and how long a large reply takes.
class ScalingBench < Bench
  WINDOW = 10
  SHAPES = [[15, 1], [150, 1], [1000, 1], [150, 20], [150, 200]].freeze
  # By then a process has shown nearly all of its 20 stacks.
  WARM_UP_SAMPLES = 100
  TIMER_RATE = 9999
  LEAST_GAP_NS = 1500
  STACKS = 100_000

  def run
    puts "CPU per sample, BPF and daemon: median (and range) of #{ROUNDS} rounds of #{WINDOW} s"
    pairs = SHAPES.map { |shape| warm_up(*shape) }
    costs = SHAPES.zip(Array.new(ROUNDS) { pairs.map { |pair| cost_of_turn(*pair) } }.transpose).to_h
    costs.each { |(depth, processes), rounds| print_row "#{depth} frames, #{processes} processes", rounds, "us" }
    print_row "  over one process (goal: 2.5)", costs[[150, 200]].zip(costs[[150, 1]]).map { |many, one| many / one }, "x "
    pairs.each { |_, daemon| check_names(daemon) }
    clean_up
    print_row "a timer interrupt, not on Ruby", timer_costs, "us"
    large_reply
  end

  private

  # Leaves the target stopped, for the others to take their turns.
  def warm_up(depth, processes)
    target = start_target("mixed_stack.rb", depth, processes)
    daemon = serve(target, rate: nil, prefix: FAVOURED)
    sleep 5
    sleep 1 until daemon.metrics.fetch("rbloupe_samples_total") >= WARM_UP_SAMPLES * processes
    target.signal_group("STOP")
    [target, daemon]
  end

  # A turn ends just after its window of history has been written.
  def cost_of_turn(target, daemon)
    remaining = -> { WINDOW - (Time.now.to_f - 0.5) % WINDOW }
    sleep remaining.call if remaining.call < WINDOW - 1
    target.signal_group("CONT")
    cost_per_sample(daemon, remaining.call).sum
  ensure
    target.signal_group("STOP")
  end

  # The gaps in a loop that only reads the clock are what took its CPU away. Returns their median.
  def typical_gap
    now = -> { Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond) }
    gaps = []
    finish = (last = now.call) + 2_000_000_000
    while last < finish
      time = now.call
      gaps << time - last if time - last > LEAST_GAP_NS
      last = time
    end
    median(gaps) / 1e3
  end

  # This process is out of the daemon's scope, so it pays for the interrupt and one lookup. At this
  # rate, most gaps are our timer's.
  def timer_costs
    serve(start("sleep", "infinity"), rate: TIMER_RATE)
    Array.new(ROUNDS) { typical_gap }
  ensure
    clean_up
  end

  def large_reply
    target = start_target("branching.rb")
    daemon = serve(target, rate: TIMER_RATE)
    daemon.await(target.pid)
    seconds = STACKS / TIMER_RATE + 2
    started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    reply = daemon.get("/profile?seconds=#{seconds}")
    late = Process.clock_gettime(Process::CLOCK_MONOTONIC) - started - seconds
    stacks = Protobuf.new(Zlib.gunzip(reply.body)).all(2).size
    print_row "reply of #{stacks} stacks (goal: 1)", [late], "s "
  end
end
