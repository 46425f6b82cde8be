require_relative "bench"
require_relative "../e2e/support/history_files"
require_relative "../e2e/support/rails_app"

# A week of 200 busy workers, with a deploy a day. Their stacks are drawn from those of the loaded Rails app,
# and go through the code that writes and merges history. Each deploy has five minutes of its own, repeated.
# STACKS may name a pprof file to draw from in the app's place.
class HistoryBench < Bench
  WORKERS = 200
  SOURCE_SAMPLES = 700_000
  TWELFTH = 300_000
  HOUR = 12 * TWELFTH
  DAY = 24 * HOUR
  MB = 1e6
  REPLAY = "#{File.dirname(RBLOUPE)}/test/bench/replay_history".freeze
  Release = Struct.new(:directory, :by_method) do
    def file(name) = File.binread("#{directory}/#{name}")
  end

  def run
    RailsApp.obstacle(self)&.then { |reason| return puts "Skipped: #{reason}." }
    stacks = ENV.fetch("STACKS") { record_stacks }
    @releases = (1..7).map { |number| make_release(stacks, number) }
    @end = HistoryFiles.now_ms / TWELFTH * TWELFTH
    @start = ((@end / HOUR) + 1 - (7 * 24)) * HOUR
    measure(replay)
  end

  private

  # A hundred times the default rate gives an hour of two workers' samples in about a minute.
  def record_stacks
    app = RailsApp.new(self)
    daemon = serve(app.master, rate: 9900, flags: ["--no-history"])
    app.start_load(3600)
    daemon.get("/profile?seconds=5").value
    pace = daemon.profile("seconds=1").samples.total
    scratch("stacks.pb.gz").tap { File.binwrite(_1, daemon.get("/profile?seconds=#{SOURCE_SAMPLES / pace}").tap(&:value).body) }
  ensure
    children.reverse_each(&:kill).clear
  end

  def make_release(stacks, number)
    directory = scratch("release-#{number}").tap { Dir.mkdir(_1) }
    lines = IO.popen([REPLAY, stacks, directory, number.to_s, WORKERS.to_s], &:readlines)
    raise "#{REPLAY} failed" if lines.empty?

    Release.new(directory, lines.to_h { |line| line.chomp.split("\t", 3).then { |*counts, name| [name, counts.map(&:to_i)] } })
  end

  def release_at(time) = @releases.fetch((time - @start) / DAY)

  # As a daemon leaves it, but the last whole hour and the last ten minutes are still to be merged.
  def replay
    HistoryFiles.new(scratch("week")).tap do |files|
      plant(files, "1h", @start, (@end / HOUR * HOUR) - HOUR) { "1h" }
      plant(files, "5m", (@end - DAY) / HOUR * HOUR, @end - (2 * TWELFTH)) { "5m" }
      plant(files, "10s", @end - HOUR - TWELFTH, @end) { |time| "10s-#{time % TWELFTH / 10_000}" }
    end
  end

  def plant(files, grain, from, to)
    step = HistoryFiles::WINDOWS.fetch(grain) * 10_000
    files.replay((to - from) / step, from: from, grain: grain, first: 1 + ((from - @start) / 10_000)) do |index|
      release_at(from + (index * step)).file(yield(from + (index * step)))
    end
  end

  def measure(files)
    daemon = serve(start("sleep", 3600), rate: nil, flags: files.flags)
    sleep 0.5 until merged?(files)
    puts "A week of #{WORKERS} workers, #{samples_between(@start, @end)} samples"
    print_peak("peak, after the merges", daemon)
    time_ranges(daemon)
    check(daemon, @start, @end)
    print_peak("peak, after all (goal: 268)", daemon)
    files.entries.group_by(&:grain).each { |grain, list| print_figure("#{grain} files", list.sum { File.size(_1.path) } / MB, "MB") }
    print_figure("disk (goal: 1074)", daemon.metrics.fetch("rbloupe_history_bytes") / MB, "MB")
  end

  def merged?(files)
    files.entries("cpu", "5m").any? { _1.to == @end } && files.entries("cpu", "1h").any? { _1.to == @end / HOUR * HOUR } &&
      files.entries("cpu", "1d").any? { _1.to == ((@end / HOUR * HOUR) - 1) / DAY * DAY }
  end

  # Both ends of the hour fall inside five minutes, so that it takes many windows of ten seconds.
  def time_ranges(daemon)
    to = "to=#{(@end / 1000) - 140}"
    pid = "pid=#{7000 + (WORKERS / 2)}"
    { "an hour (goal: 1000)" => "last=55min&#{to}", "a day (goal: 3000)" => "last=1d&#{to}",
      "the week (goal: 10000)" => "last=7d", "the week, as a summary" => "last=7d&format=summary",
      "the week, as a flame graph" => "last=7d&format=flamegraph", "the week, for the page" => "last=7d&format=page&keep=1",
      "one process's day" => "last=1d&#{pid}", "a day against the one before" => "last=1d&base_from=-2d&base_to=-1d" }
      .each { |title, query| time_replies(daemon, title, query) }
  end

  def time_replies(daemon, title, query)
    rounds = Array.new(ROUNDS) do
      began = [Patience.now, Procfs.family_cpu_seconds(daemon.child.pid)]
      daemon.get("/profile?#{query}").value
      [Patience.now, Procfs.family_cpu_seconds(daemon.child.pid)].zip(began).map { |now, earlier| 1000 * (now - earlier) }
    end
    print_row(title, rounds.map(&:first), "ms")
    print_row("  daemon's CPU", rounds.map(&:last), "ms")
  end

  def expected(name, from, to) = (from...to).step(TWELFTH).map { release_at(_1).by_method.fetch(name) }.transpose.map(&:sum)
  def samples_between(from, to) = (to - from) / 1000 * 99 * WORKERS

  def check(daemon, from, to)
    samples = daemon.profile("from=#{from / 1000}&to=#{to / 1000}").samples
    found = by_method(samples)
    names = [0, 1].flat_map { |column| @releases.last.by_method.max_by(100) { |_, counts| counts[column] }.map(&:first) }
    worst = names.uniq.flat_map { |name| found[name].zip(expected(name, from, to)) }.map { |got, due| (got - due).abs }.max
    raise "the total is #{samples.total}, not #{samples_between(from, to)}" if samples.total != samples_between(from, to)

    puts "  The total equals the input's. Of the top 100 methods by self and by total, the worst is off by"
    puts format("  %d samples, or %.3f%% of the total (goal: 0).", worst, 100.0 * worst / samples.total)
    print_figure("mean depth", samples.sum { _1.frames.size * _1.values.first }.fdiv(samples.total), "frames")
    print_figure("(truncated) (goal: 0.5)", 100.0 * found["(truncated)"].last / samples.total, "%")
  end

  def by_method(samples)
    samples.each_with_object(Hash.new { |found, name| found[name] = [0, 0] }) do |sample, found|
      found[sample.frames.last.name][0] += sample.values.first
      sample.frames.map(&:name).uniq.each { |name| found[name][1] += sample.values.first }
    end
  end

  def print_peak(title, daemon) = print_figure(title, Procfs.family_peak_bytes(daemon.child.pid) / MB, "MB")
  def print_figure(title, value, unit) = puts(format("  %-36s %9.1f %s", title, value, unit))
end
