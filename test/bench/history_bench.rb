require_relative "bench"
require_relative "../e2e/support/history_files"
require_relative "../e2e/support/rails_app"

# How fast the past is answered, and what it takes. A file's cost is its distinct stacks, which grow with
# its samples, so a few windows in a circle would flatter it. Instead the loaded Rails app is sampled at a
# hundred times the rate, for as many real samples as two busy workers give in an hour. That hour is then
# repeated: each file has its true variety, but the day has no more than one hour's.
class HistoryBench < Bench
  SAMPLES_A_SECOND = 2 * 99
  HOUR = 3_600_000
  MB = 1e6

  def run
    RailsApp.obstacle(self)&.then { |reason| return puts "Skipped: #{reason}." }
    window, twelfths = record_an_hour
    hour = merge(twelfths)
    files = replay(window, twelfths, hour)
    print_disk(window, twelfths, hour)
    { "an hour (goal: 2000)" => "last=1h", "a day (goal: 5000)" => "last=1d",
      "a day, as a flame graph" => "last=1d&format=flamegraph" }.each { |title, query| time_replies(files, title, query) }
  end

  private

  def record_an_hour
    app = RailsApp.new(self)
    daemon = serve(app.master, rate: 9900, flags: ["--no-history"])
    app.start_load(3600)
    @pace = 10_000
    Array.new(2) { take(daemon, 50) }
    twelfths = Array.new(12) { take(daemon, 300) }
    [take(daemon, 10), twelfths]
  ensure
    children.reverse_each(&:kill).clear
  end

  # A profile with about the samples of so many seconds at the default rate.
  def take(daemon, seconds)
    duration = (seconds * SAMPLES_A_SECOND / @pace.to_f).round(3)
    daemon.get("/profile?seconds=#{duration}").tap(&:value).body.tap { |bytes| @pace = count(bytes) / duration }
  end

  def count(bytes)
    File.binwrite(scratch("counted.pb.gz"), bytes)
    Integer(finish!(RBLOUPE, "report", scratch("counted.pb.gz")).stdout[/(\d+) samples/, 1])
  end

  def merge(twelfths)
    files = HistoryFiles.new(scratch("merged"))
    from = ((HistoryFiles.now_ms / HOUR) - 2) * HOUR
    files.replay(13, from: from, grain: "5m") { |index| twelfths[index % 12] }
    with_daemon(files) do |daemon|
      daemon.child.wait_for("the merge") { files.entries("cpu", "1h").any? }
      File.binread(files.entries("cpu", "1h").first.path).tap do |hour|
        puts "Rails under Puma, two workers: an hour of #{count(hour)} samples, " \
             "#{Protobuf.new(Zlib.gunzip(hour)).all(2).size} distinct with their labels"
        print_peak("merging an hour", daemon)
      end
    end
  end

  # As a daemon would have left it at the end of this hour, when the most is still unmerged.
  def replay(window, twelfths, hour)
    from = ((HistoryFiles.now_ms / HOUR) - 24) * HOUR
    @end = (from + (25 * HOUR) - 10_000) / 1000
    HistoryFiles.new(scratch("replayed")).tap do |files|
      files.replay(24, from: from, grain: "1h") { hour }
      files.replay((25 * 12) - 1, from: from, grain: "5m") { |index| twelfths[index % 12] }
      files.replay(389, from: from + (24 * HOUR) - 300_000, first: (24 * 360) - 29) { window }
    end
  end

  def print_disk(window, twelfths, hour)
    { "10s files, of an hour" => 360 * window.size, "5m files, of a day" => 24 * twelfths.sum(&:size),
      "1h files, for each day" => 24 * hour.size }.each { |title, bytes| print_figure(title, bytes / MB, "MB") }
  end

  def with_daemon(files)
    FileUtils.rm(files.entries.select { |entry| entry.last >= 25 * 360 }.map(&:path)) # an earlier daemon's
    daemon = serve(start("sleep", 3600), rate: nil, flags: files.flags)
    yield daemon
  ensure
    daemon&.child&.kill
  end

  def time_replies(files, title, query)
    with_daemon(files) do |daemon|
      rounds = Array.new(3) do
        began = [Patience.now, Procfs.family_cpu_seconds(daemon.child.pid)]
        daemon.get("/profile?#{query}&to=#{@end}").value
        [Patience.now, Procfs.family_cpu_seconds(daemon.child.pid)].zip(began).map { |now, earlier| 1000 * (now - earlier) }
      end
      print_row(title, rounds.map(&:first), "ms")
      print_row("  daemon's CPU", rounds.map(&:last), "ms")
      print_peak("  peak resident", daemon)
    end
  end

  def print_peak(title, daemon) = print_figure(title, Procfs.family_peak_bytes(daemon.child.pid) / MB, "MB")
  def print_figure(title, value, unit) = puts(format("  %-28s %9.1f %s", title, value, unit))
end
