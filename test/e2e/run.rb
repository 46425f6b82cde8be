# Usage: ruby test/e2e/run.rb [FILE_OR_DIRECTORY]... [minitest's options]
$stdout.sync = true
paths = ARGV.shift(ARGV.index { |argument| argument.start_with?("-") } || ARGV.size)
(paths.empty? ? [__dir__] : paths).each do |path|
  files = File.directory?(path) ? Dir["#{path}/**/*_test.rb"] : [path]
  files.each { |file| require File.expand_path(file) }
end
ARGV << "--show-skips"
