require "fileutils"

# A history directory, read and written by the layout of docs/history.md.
class HistoryFiles
  WINDOW_MS = 10_000
  WINDOWS = { "10s" => 1, "5m" => 30, "1h" => 360, "1d" => 8640 }.freeze
  Entry = Struct.new(:path, :type, :grain, :from, :to, :first, :last)

  attr_reader :path

  def self.now_ms = Process.clock_gettime(Process::CLOCK_REALTIME, :millisecond)

  def initialize(path)
    @path = path
  end

  def flags = ["--data-dir", path]

  def entries(type = nil, grain = nil, version: "v[12]")
    Dir["#{path}/#{version}/#{type || "*"}-#{grain || "*"}-*.{pb.gz,rbh}"].map do |file|
      type, grain, *numbers = File.basename(file).split("-")
      Entry.new(file, type, grain, *numbers.map(&:to_i))
    end.sort_by(&:first)
  end

  # Writes `count` files from `from` on, with windows numbered from `first`. The block gives each one's bytes,
  # which decide its version.
  def replay(count, from:, first: 1, type: "cpu", grain: "10s", step: WINDOWS.fetch(grain) * WINDOW_MS)
    size = WINDOWS.fetch(grain)
    count.times do |index|
      start = from + (index * step)
      number = first + (index * size)
      write([type, grain, start, start + (size * WINDOW_MS), number, number + size - 1].join("-"), yield(index))
    end
  end

  def write(stem, bytes)
    file = bytes.start_with?("RBLOUPE2") ? "#{path}/v2/#{stem}.rbh" : "#{path}/v1/#{stem}.pb.gz"
    FileUtils.mkdir_p(File.dirname(file), mode: 0o700)
    File.binwrite(file, bytes, perm: 0o600)
  end
end
