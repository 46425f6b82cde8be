require_relative "bench"

# What counting and tracing its calls cost a launched command, beside a TracePoint that counts into a Hash.
# The times are CPU, of the whole command and of rbloupe.
class CallsBench < Bench
  SIDE = 220
  RAILS_DEPTH = 150

  def run
    puts "chunky_png on Ruby #{ruby_version}, over its plain CPU time: median (and range) of #{ROUNDS} rounds"
    rounds = Array.new(ROUNDS) { measure }
    print_row "plain", rounds.map { |round| round[:plain] }, "s"
    print_row "calls", rounds.map { |round| round[:calls] / 1e6 }, "million"
    { tracepoint: "a counting TracePoint", record: "record -t calls", deep: "the same, #{RAILS_DEPTH} frames deeper",
      trace: "trace calls, printing none" }.each do |key, title|
      print_row title, rounds.map { |round| round[key] / round[:plain] }, "times"
    end
    print_row "record over TracePoint (goal: 1)", rounds.map { |round| round[:record] / round[:tracepoint] }, "times"
  end

  private

  def program(depth = 0, *more) = [*RUBY, fixture("calls/png.rb"), SIDE, depth, *more]

  # Returns the CPU seconds of the processes that end in the block, and its value.
  def timed
    spent = -> { Process.times.then { |times| times.cutime + times.cstime } }
    before = spent.call
    value = yield
    [spent.call - before, value]
  end

  def measure
    tracepoint, calls = timed { finish!(*program(0, "tracepoint")).next_report }
    { plain: timed { finish!(*program) }.first, tracepoint: tracepoint, calls: calls,
      record: recorded(0, calls), deep: recorded(RAILS_DEPTH, calls),
      trace: timed { finish!(RBLOUPE, "trace", "calls", "--match", "^$", "--", *program) }.first }
  end

  # A call that is lost would cost next to nothing.
  def recorded(depth, rubys)
    seconds, (profile,) = timed { record("--type", "calls", "--", *program(depth)) }
    ours = profile.samples.through("Object#draw").total
    raise "#{ours} calls were counted, where Ruby has #{rubys}" unless ours == rubys

    seconds
  end
end
