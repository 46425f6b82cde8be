require_relative "bench"

# How much of a launched command's CPU time is unsampled or unnamed. It is stricter than the goal, which
# counts from the VM's start: exec and dynamic linking come before that.
class BootBench < Bench
  LAUNCHES = 5 * ROUNDS

  def run
    puts "A launched Ruby #{ruby_version}: median (and range) of #{LAUNCHES} launches"
    missed = Array.new(LAUNCHES) do
      profile, recorder = record("--rate", 4999, "--", *RUBY, fixture("boot.rb"), 0.05)
      1000 * (recorder.next_report - profile.samples.where { |sample| !sample.has?("(unknown)") }.seconds)
    end
    print_row "boot CPU not named (goal: 20)", missed, "ms"
  end
end
