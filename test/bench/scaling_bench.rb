require_relative "bench"

# How the cost of a sample grows with the stack's depth and with the number of busy processes, what the
# timer alone costs, and how long a large reply takes.
class ScalingBench < Bench
  WINDOW = 10
  WARM_UP = 2
  TIMER_RATE = 9999
  STACKS = 100_000

  def run
    puts "CPU per sample, BPF and daemon: median (and range) of #{ROUNDS} rounds of #{WINDOW} s"
    shapes = [[15, 1], [150, 1], [1000, 1], [150, 20], [150, 200]]
    Array.new(ROUNDS) { shapes.map { |shape| cost_at(*shape) } }.transpose.zip(shapes) do |costs, (depth, processes)|
      print_row "#{depth} frames, #{processes} processes", costs, "us"
    end
    print_row "a timer interrupt, not on Ruby", timer_costs, "us"
    large_reply
  end

  private

  def cost_at(depth, processes)
    target = start_target("mixed_stack.rb", depth, processes)
    daemon = serve(target, rate: nil, prefix: FAVOURED)
    daemon.await(target.pid)
    sleep WARM_UP
    cost_per_sample(daemon, WINDOW).sum
  ensure
    clean_up
  end

  def spin_seconds
    started = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
    i = 0
    i += 1 while i < 30_000_000
    Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) - started
  end

  # This process is out of the daemon's scope, so it pays for the interrupt and one lookup.
  def timer_costs
    Array.new(3 * ROUNDS) do
      without = spin_seconds
      serve(start("sleep", "infinity"), rate: TIMER_RATE)
      with = spin_seconds
      1e6 * (with - without) / (with * TIMER_RATE)
    ensure
      clean_up
    end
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
