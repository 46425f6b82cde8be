require_relative "bench"

# What counting and tracing its calls cost a launched command, beside a TracePoint that counts into a Hash.
class CallsBench < Bench
  SIDE = 400
  RAILS_DEPTH = 150

  def run
    puts "chunky_png on Ruby #{ruby_version}, over its plain time: median (and range) of #{ROUNDS} rounds"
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
  def seconds(child) = child.next_report.first

  def measure
    tracepoint, calls = finish!(*program(0, "tracepoint")).next_report
    { plain: seconds(finish!(*program)), tracepoint: tracepoint, calls: calls,
      record: recorded(0, calls), deep: recorded(RAILS_DEPTH, calls),
      trace: seconds(finish!(RBLOUPE, "trace", "calls", "--match", "^$", "--", *program)) }
  end

  # A call that is lost costs next to nothing.
  def recorded(depth, rubys)
    profile, recorder = record("--type", "calls", "--", *program(depth))
    ours = profile.samples.through("Object#draw").total
    raise "#{ours} calls were counted, where Ruby has #{rubys}" if (ours - rubys).abs > 20

    seconds(recorder)
  end
end
