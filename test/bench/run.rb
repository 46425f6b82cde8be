# Usage: ruby test/bench/run.rb [NAME]...   Runs NAME_bench.rb, by default all of them.
require "etc"

abort "The benchmarks load BPF programs: run them as root." unless Process.euid.zero?
$stdout.sync = true
puts "#{Etc.nprocessors} CPUs, #{File.read("/proc/cpuinfo")[/^model name\s*: (.*)/, 1]}, " \
     "Linux #{Etc.uname[:release]}, load #{File.read("/proc/loadavg").split.first}"

files = ARGV.empty? ? Dir["#{__dir__}/*_bench.rb"] : ARGV.map { |name| "#{__dir__}/#{name}_bench.rb" }
files.each { |file| require File.expand_path(file) }
Bench.all.each do |kind|
  bench = kind.new
  puts
  bench.run
ensure
  bench&.clean_up
end
