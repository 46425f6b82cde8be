require "fileutils"

# A history directory, read and written by the layout of docs/history.md.
class HistoryFiles
  WINDOW_MS = 10_000
  WINDOWS = { "10s" => 1, "5m" => 30, "1h" => 360 }.freeze
  Entry = Struct.new(:path, :type, :grain, :from, :to, :first, :last)

  attr_reader :path

  def self.now_ms = Process.clock_gettime(Process::CLOCK_REALTIME, :millisecond)

  def initialize(path)
    @path = path
  end

  def flags = ["--data-dir", path]

  def entries(type = nil, grain = nil)
    Dir["#{path}/v1/#{type || "*"}-#{grain || "*"}-*.pb.gz"].map do |file|
      type, grain, *numbers = File.basename(file, ".pb.gz").split("-")
      Entry.new(file, type, grain, *numbers.map(&:to_i))
    end.sort_by(&:first)
  end

  # Writes `count` files from `from` on, with windows numbered from `first`. The block gives each one's bytes.
  def replay(count, from:, first: 1, type: "cpu", grain: "10s", step: WINDOWS.fetch(grain) * WINDOW_MS)
    size = WINDOWS.fetch(grain)
    FileUtils.mkdir_p("#{path}/v1", mode: 0o700)
    count.times do |index|
      start = from + (index * step)
      number = first + (index * size)
      name = [type, grain, start, start + (size * WINDOW_MS), number, number + size - 1].join("-")
      File.binwrite("#{path}/v1/#{name}.pb.gz", yield(index), perm: 0o600)
    end
  end
end
