# Usage: ruby test/bench/run.rb [NAME]...   Runs NAME_bench.rb, by default all of them.
require "etc"

abort "The benchmarks load BPF programs: run them as root." unless Process.euid.zero?
$stdout.sync = true
puts "#{Etc.nprocessors} CPUs, #{File.read("/proc/cpuinfo")[/^model name\s*: (.*)/, 1]}, " \
     "Linux #{Etc.uname[:release]}, load #{File.read("/proc/loadavg").split.first}"

files = ARGV.empty? ? Dir["#{__dir__}/*_bench.rb"] : ARGV.map { |name| "#{__dir__}/#{name}_bench.rb" }
files.each { |file| require File.expand_path(file) }
ticks = -> { File.read("/proc/stat").split[1, 8].map(&:to_i) } # the last are stolen
Bench.all.each do |kind|
  bench = kind.new
  puts
  before = ticks.call
  bench.run
  spent = ticks.call.zip(before).map { |now, earlier| now - earlier }
  puts format("  The hypervisor took %.1f%% of the CPUs' time.", 100.0 * spent.last / [spent.sum, 1].max)
ensure
  bench&.clean_up
end
