require_relative "bench"

# Reading a heap from outside, against `ObjectSpace.dump_all` inside the same process.
class HeapBench < Bench
  MILLION = 1_000_000
  Cost = Struct.new(:seconds, :bytes)

  def run
    puts "The heap of Ruby #{ruby_version}: median (and range) of #{ROUNDS} rounds"
    empty, small, large = [0, MILLION, 10 * MILLION].map { |count| start_target("heap.rb", "many", count) }
    rounds = Array.new(ROUNDS) do
      { dump: dump_seconds(small), census: cost(small, "--census"), base: cost(empty), small: cost(small), large: cost(large) }
    end
    print_row "dump_all, a million objects", rounds.map { _1[:dump] }, "s"
    print_row "census / dump_all (goal: 0.2)", rounds.map { _1[:census].seconds / _1[:dump] }, ""
    print_row "holders / dump_all (goal: 2)", rounds.map { _1[:small].seconds / _1[:dump] }, ""
    print_row "memory an object (goal: 50)", rounds.map { (_1[:small].bytes - _1[:base].bytes).fdiv(MILLION) }, "B"
    print_row "the same, of ten million", rounds.map { (_1[:large].bytes - _1[:base].bytes).fdiv(10 * MILLION) }, "B"
    print_row "ten million / one (goal: 12)", rounds.map { _1[:large].seconds / _1[:small].seconds }, ""
  end

  private

  def dump_seconds(target)
    target.tell("now = -> { Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) }; began = now.call; " \
                "File.open(File::NULL, 'w') { |file| ObjectSpace.dump_all(output: file) }; now.call - began")
    target.next_report.first
  end

  def cost(target, *flags)
    before = Process.times
    peak = finish!("/usr/bin/time", "--format", "%M", RBLOUPE, "heap", "--pid", target.pid, *flags).stderr
    after = Process.times
    Cost.new(after.cutime + after.cstime - before.cutime - before.cstime, Integer(peak) << 10)
  end
end
