require_relative "bench"

# What the daemon costs when there is nothing to sample.
class IdleBench < Bench
  WINDOW = 10

  def run
    targets = { "no Ruby (goal: 0.05)" => start("sleep", "infinity"),
                "200 idle Rubies (goal: 0.2)" => start_target("idle_crowd.rb", 200) }
    daemons = targets.transform_values { |target| serve(target, rate: nil) }
    Patience.wait_for("200 Rubies") { daemons.values.last.processes.size == 200 }

    puts "Percent of a core, BPF and daemon: median (and range) of #{ROUNDS} rounds of #{WINDOW} s"
    rounds = Array.new(ROUNDS) { daemons.values.map { |daemon| 100 * cost_over(daemon, WINDOW).drop(1).sum / WINDOW } }
    daemons.keys.zip(rounds.transpose) { |title, shares| print_row title, shares, "% " }
  end
end
