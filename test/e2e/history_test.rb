require "time"
require_relative "helper"
require_relative "support/history_files"
require_relative "support/probing"

# A window lasts ten real seconds, so the scenarios that wait for one run side by side.
class HistoryTest < EndToEndTest
  include Probing

  SAMPLE = HistoryFiles.new("#{ROOT}/test/fixtures/history")
  WINDOW = File.binread(SAMPLE.entries("cpu", "10s", version: "v1").first.path)
  PER_WINDOW = Pprof.new(WINDOW).samples.total
  CPU_TOTALS = { "web" => 903, "jobs" => 448 }.freeze
  EXCEPTION_TOTALS = { "web" => 1939, "jobs" => 847 }.freeze
  HOUR = 3_600_000
  FORMATS = %w[pprof collapsed flamegraph speedscope firefox callgrind summary summary-by-line summary-by-gem
               calltree].freeze

  def setup
    @idle = start("sleep", 600)
    @light = start(*RUBY, "--disable-gems", "-e", "loop { 50_000.times {}; sleep 0.05 }")
    @now = HistoryFiles.now_ms / HOUR * HOUR
  end

  def test_scenarios_side_by_side
    source_of("exceptions")
    failures = in_parallel(private_methods(false).grep(/\Ascenario_/)) do |name|
      send(name)
      nil
    rescue Minitest::Assertion, StandardError => e
      "#{name}: #{e.message}\n#{e.backtrace.grep(/history_test/).join("\n")}"
    end
    assert failures.none?, failures.compact.join("\n\n")
  end

  private

  def scenario_totals_equal_a_live_profiles_up_to_the_present
    target = start_probed("exceptions", env: { "RBLOUPE_SERVICE" => "web" })
    types = source_of("exceptions") ? %w[cpu exceptions] : %w[cpu]
    files = HistoryFiles.new(scratch("present"))
    daemon = serve(target, flags: [*files.flags, "--always", types.join(","), *UNLIMITED])
    daemon.await(target.pid)
    raised = 0
    totals = -> { types.map { |type| busy(daemon.profile("last=1h&type=#{type}")) } }
    # On a busy machine the work may miss the live window.
    Patience.wait_for("history to grow by what a live profile saw") do
      before = totals.call
      live = types.map { |type| Thread.new { busy(daemon.profile("seconds=2&type=#{type}")) } }
      sleep 0.5
      raised += ask(target, "assorted", 10, 1000).sum(&:last)
      live.map(&:value).all?(&:positive?) && totals.call == before.zip(live.map(&:value)).map(&:sum)
    end
    seen = totals.call
    assert_equal raised, seen.last if types.size > 1

    # They stay the same while the window moves to disk, and once the process is gone.
    asked = HistoryFiles.now_ms
    assert_operator range_of(daemon.get("/profile?last=1m")).last, :>=, asked
    Patience.wait_for("the window's file") do
      assert_equal seen, totals.call
      sleep 0.1
      files.entries(types.last).any? { |entry| entry.to > asked }
    end
    target.kill
    assert_equal seen.first, busy(daemon.profile("last=1h&pid=#{target.pid}&service=web"))
    assert_equal ["700"], [files.path, "#{files.path}/v2"].map { |path| mode_of(path) }.uniq
    assert_equal ["600"], files.entries.map { |entry| mode_of(entry.path) }.uniq
  end

  def scenario_a_stop_loses_nothing_and_a_kill_only_the_open_window
    target = start_probed("exceptions")
    files = HistoryFiles.new(scratch("restart"))
    daemon = serve(target, flags: files.flags).tap { _1.await(target.pid) }
    ask(target, "assorted", 10, 1000)
    first = busy(daemon.profile("last=1h"))
    assert_operator first, :>, 0
    daemon.child.signal("TERM")
    assert_exit 0, daemon.child

    daemon = serve(target, flags: files.flags).tap { _1.await(target.pid) }
    assert_equal first, busy(daemon.profile("last=1h"))
    ask(target, "assorted", 10, 1000)
    second = busy(daemon.profile("last=1h"))
    asked = HistoryFiles.now_ms
    Patience.wait_for("a window") { files.entries.any? { |entry| entry.to > asked } }
    kill(daemon)
    assert_equal second, busy(serve(@idle, flags: files.flags).profile("last=1h"))
  end

  def scenario_kills_during_merges_change_no_total
    files = HistoryFiles.new(scratch("kills"))
    random = Random.new(Minitest.seed)
    count = 0
    6.times do |round|
      # Two windows to five minutes make for many merges, and they are old enough to lose their parts.
      files.replay(240, from: @now - (100 * HOUR) + (count * 150_000), step: 150_000,
                        first: files.entries.map(&:last).max.to_i + 1) { WINDOW }
      count += 240
      daemon = serve(@idle, flags: files.flags)
      assert_equal count * PER_WINDOW, total(daemon, "last=7d") if round.odd?
      sleep random.rand(0.15)
      kill(daemon)
    end
    daemon = serve(@idle, flags: files.flags)
    Patience.wait_for("the merges") do
      assert_equal count * PER_WINDOW, total(daemon, "last=7d")
      files.entries.count { |entry| entry.from < @now - HOUR } < 80
    end
    assert_equal [count * PER_WINDOW, 0], [total(daemon, "last=7d"), faults(daemon, "damaged_file")]
  end

  def scenario_kills_during_conversions_change_no_total_label_or_timeline
    files = HistoryFiles.new(scratch("conversions"))
    random = Random.new(Minitest.seed)
    hour = File.binread(SAMPLE.entries("cpu", "1h", version: "v1").first.path)
    files.replay(150, from: @now - (160 * HOUR), grain: "1h") { hour }
    expected = by_stack_and_labels(Pprof.new(hour).samples).transform_values { |values| values.map { _1 * 150 } }
    services = JSON.parse(hour[16, hour.unpack1("@14v")]).transform_values { _1 / 1_000_000 / 1000.0 }
    check = lambda do |daemon|
      assert_equal expected, by_stack_and_labels(daemon.profile("last=7d").samples)
      assert_equal [services] * 150, JSON.parse(daemon.get("/timeline?from=-7d&to=-1h").body)["windows"].map { _1["cpu_seconds"] }
    end
    3.times do
      left = files.entries(version: "v1").size
      daemon = serve(@idle, flags: files.flags)
      sleep 0.001 until files.entries(version: "v1").size <= [left - random.rand(1..20), 0].max
      kill(daemon)
    end
    # As a kill between the new file's naming and the old one's removal leaves it.
    files.write(File.basename(files.entries("cpu", "1h", version: "v2").last.path, ".rbh"), hour)
    daemon = serve(@idle, flags: files.flags)
    Patience.wait_for("the conversions") { files.entries(version: "v1").empty?.tap { check.call(daemon) } }
  end

  def scenario_what_the_last_release_writes_after_a_rollback_is_kept
    files = HistoryFiles.new(scratch("rollback"))
    files.replay(1, from: @now - (9 * HOUR), grain: "1h") { WINDOW }
    daemon = serve(@idle, flags: files.flags)
    Patience.wait_for("the conversion") { files.entries(version: "v1").empty? }
    kill(daemon)
    files.replay(3, from: @now - (5 * HOUR)) { WINDOW }

    2.times { kill(serve(@idle, flags: files.flags).tap { assert_equal 4 * PER_WINDOW, total(_1, "last=1d") }) }
  end

  def scenario_the_oldest_go_first_and_foreign_files_stay
    files = HistoryFiles.new(scratch("limits"))
    files.replay(30, from: @now - (30 * HOUR), step: HOUR) { WINDOW }
    foreign = ["notes.txt", "v1/notes.partial", "v1/cpu-10s-1-2-3-3.pb.gz.bak", "cpu-10s-1-2-3-3.pb.gz"]
              .map { |name| "#{files.path}/#{name}" }.each { |path| File.write(path, "mine" * 20_000) }
    foreign << "#{files.path}/v1/cpu-10s-1-2-0-0.pb.gz".tap { |link| File.symlink(foreign.first, link) }
    partial = "#{files.path}/v1/cpu-10s-1-2-3-3.pb.gz.partial".tap { |path| File.write(path, "half") }
    oldest = -> { files.entries.map(&:first).grep(1..).min }

    daemon = serve(@idle, flags: files.flags)
    assert_equal 30 * PER_WINDOW, total(daemon, "last=7d")
    refute_path_exists partial
    kill(daemon)

    daemon = serve(@idle, flags: [*files.flags, "--max-disk", "32KiB"])
    daemon.child.signal("TERM")
    assert_exit 0, daemon.child
    kept = files.entries.select { |entry| entry.first.positive? }
    assert_operator kept.size, :<=, 8
    assert_equal (oldest.call..30).to_a, kept.flat_map { |entry| [*entry.first..entry.last] }.uniq.grep(..30).sort
    assert_includes 12..30, oldest.call
    foreign.each { |path| assert_equal 80_000, File.size(path) }
  end

  # To a start, a clock that was set forward a month looks the same as this.
  def scenario_what_a_start_finds_expired_is_announced_and_outlasts_newer_windows
    files = HistoryFiles.new(scratch("grace"))
    files.replay(3, from: @now - (720 * HOUR), step: HOUR) { WINDOW }
    announced = lambda do
      serve(@idle, flags: [*files.flags, "--retention", "1s"]).tap do |daemon|
        daemon.child.wait_for("the announcement") { daemon.child.stderr.match?(/has expired.* in 60 minutes/) }
      end
    end
    kill(announced.call)
    own = files.entries.map(&:last).max + 1
    daemon = announced.call
    Patience.wait_for("its own first window to expire") do
      sleep 0.1
      numbers = files.entries("cpu", "10s").map(&:first)
      numbers.max > own && !numbers.include?(own)
    end
    assert_equal 3 * PER_WINDOW, total(daemon, "last=5w")
  end

  def scenario_a_limit_without_a_clear_unit_is_refused
    files = HistoryFiles.new(scratch("units"))
    files.replay(30, from: @now - (30 * HOUR), step: HOUR) { WINDOW }
    [["retention", "7", /no unit/], ["retention", "3M", /minutes or months/],
     ["max-disk", "20000", /no unit/]].each do |flag, value, cause|
      [[["--#{flag}", value], {}], [[], { "RBLOUPE_#{flag.upcase.tr("-", "_")}" => value }]].each do |flags, env|
        refused = finish(RBLOUPE, "serve", "--listen", "127.0.0.1:0", *files.flags, *flags, "--", "true", env: env)
        assert_exit 2, refused
        assert_match(/--#{flag}: '#{value}' .*#{cause}/, refused.stderr)
      end
    end
    assert_equal 30, files.entries.size
  end

  def scenario_a_full_disk_is_survived
    daemon, disk = serve_on_tmpfs("full", "size=64k", 'cat /dev/zero >"$0/filler" 2>/dev/null;')
    assert_survives daemon, /No space left/
    File.delete("#{disk}/filler")
    daemon.child.wait_for("recovery") { daemon.child.stderr.include?("history is being kept again") }
    refute_empty HistoryFiles.new(disk).entries
  end

  def scenario_a_read_only_disk_is_survived
    assert_survives serve_on_tmpfs("read-only", "ro").first, /Read-only file system/
  end

  def scenario_a_damaged_file_is_left_out
    files = HistoryFiles.new(scratch("damaged"))
    files.replay(5, from: @now - HOUR) { |index| index == 2 ? WINDOW[0, WINDOW.size / 2] : WINDOW }
    daemon = serve(@idle, flags: files.flags)

    2.times { assert_equal 4 * PER_WINDOW, total(daemon, "last=1d") }
    assert_match(/damaged/, daemon.profile("last=1d").comments.join)
    assert_equal [1, 1], [faults(daemon, "damaged_file"), daemon.child.stderr.scan(/is left out/).size]
  end

  def scenario_a_directory_has_one_daemon
    files = HistoryFiles.new(scratch("shared"))
    serve(@idle, flags: files.flags)
    second = start(RBLOUPE, "serve", "--listen", "127.0.0.1:0", "--pid", @idle.pid, *files.flags)
    assert_exit 1, second
    assert_match(/in use by another rbloupe/, second.stderr)
    return if RBLOUPE.start_with?("/var/lib/")

    # The default directory, on a /var/lib of their own.
    env = { "RBLOUPE_DATA_DIR" => nil }
    first = serve(@idle, env: env, prefix: ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs /var/lib && exec "$@"', "sh"])
    second = serve(@idle, env: env, prefix: ["nsenter", "--mount", "--target", first.child.pid])
    assert_match(%r{warning: /var/lib/rbloupe is in use}, second.child.stderr)
    assert_equal %w[200 422], [first, second].map { |daemon| daemon.get("/profile?last=1m").code }
  end

  def scenario_no_history
    daemon = serve(@idle, flags: ["--no-history", "--data-dir", scratch("none")])

    %w[/profile?last=1m /timeline].each { |path| assert_refused daemon, path, 422, /--no-history/ }
    assert_empty daemon.metrics.keys.grep(/history/)
    refute_path_exists scratch("none")
  end

  # The sample is moved forward by whole hours, so that no retention ever passes it.
  def scenario_the_sample_of_version_1_is_read = assert_sample_is_read("v1")
  def scenario_the_sample_of_version_2_is_read = assert_sample_is_read("v2")

  def scenario_the_sample_with_two_tables_is_read
    file = HistoryFiles.new("#{SAMPLE.path}/busy").entries.first.path
    totals = [[], %w[--label pid=7], ["--label", "thread=thread 2"]].map do |flags|
      Integer(finish!(RBLOUPE, "report", file, *flags).stdout[/(\d+) samples/, 1])
    end
    assert_equal [1000, 5, 200].map { _1 * 280 }, totals
  end

  def assert_sample_is_read(version)
    start = @now - (48 * HOUR)
    shift = start - SAMPLE.entries.first.from
    files = HistoryFiles.new(scratch("sample-#{version}"))
    SAMPLE.entries(version: version).each do |entry|
      name = [entry.type, entry.grain, entry.from + shift, entry.to + shift, entry.first, entry.last].join("-")
      files.write(name, File.binread(entry.path))
    end
    daemon = serve(@idle, flags: files.flags)

    { "cpu" => CPU_TOTALS, "exceptions" => EXCEPTION_TOTALS }.each do |type, expected|
      assert_equal expected, daemon.profile("last=3d&type=#{type}").samples.by_label("service").transform_values(&:total)
    end
    assert_operator total(daemon, "last=3d&type=exceptions&class=Declined&service=jobs"), :>, 0
    windows = JSON.parse(daemon.get("/timeline?from=-3d&to=-1d").body)["windows"]
    assert_equal start / 1000, windows.first["from"]
    assert_in_delta daemon.profile("last=3d&service=web").samples.seconds,
                    windows.sum { |window| window["cpu_seconds"]["web"] }, 0.01
  end

  def scenario_ranges_filters_formats_and_errors
    files = HistoryFiles.new(scratch("ranges"))
    start = (HistoryFiles.now_ms / 300_000 * 300_000) - 1_800_000
    files.replay(90, from: start) { WINDOW }
    daemon = serve(@idle, flags: files.flags)
    Patience.wait_for("merges") { files.entries("cpu", "5m").size >= 2 }
    at = ->(seconds) { (start / 1000) + seconds }
    range = "from=#{at[285]}&to=#{Time.at(at[615]).getlocal("+01:00").iso8601}"

    assert_equal 34 * PER_WINDOW, total(daemon, range)
    assert_equal [start + 280_000, start + 620_000], range_of(daemon.get("/profile?#{range}"))
    assert_equal [90, 90, 6].map { _1 * PER_WINDOW }, ["last=1h", "FROM=-1h", "last=1m&to=#{at[120]}"].map { total(daemon, _1) }
    assert_equal [34 * Pprof.new(WINDOW).samples.labelled("service", "web").total, 34 * PER_WINDOW, 0],
                 %w[service=web service=web&service=jobs pid=1].map { total(daemon, "#{range}&#{_1}") }
    assert_equal [nil], daemon.profile(range, route: "/debug/pprof/profile").samples.label_values("pid")
    assert_nil daemon.get("/profile?from=1&to=2")["Rbloupe-Range"]
    compact = [285, 615].map { Time.at(at[_1]).utc.strftime("%Y%m%d%H%M%S") }
    assert_equal 34 * PER_WINDOW, total(daemon, "from=#{compact.first}&to=#{compact.last}")
    base = "base_from=#{at[0]}&base_to=#{at[40]}"
    assert_equal [30, -4].map { _1 * PER_WINDOW }, [range, "seconds=0.1"].map { total(daemon, "#{_1}&#{base}&per=run") }
    FORMATS.product([range, "#{range}&#{base}"]) do |format, query|
      reply = daemon.get("/profile?#{query}&format=#{format}")
      assert_equal "200", reply.code, "#{format}: #{reply.body[0, 200]}"
      assert_match(/Order#total|\(app\)/, format == "pprof" ? Zlib.gunzip(reply.body) : reply.body)
    end
    windows = JSON.parse(daemon.get("/timeline?#{range}").body)["windows"]
    assert_equal (280...620).step(10).map(&at), windows.map { |window| window["from"] }
    assert_bad_ranges_are_refused daemon
  end

  def assert_bad_ranges_are_refused(daemon)
    { "last=soon" => /last: 'soon'/, "from=yesterday" => /not a time/, "from=1798168320000" => /milliseconds/,
      "last=1m&from=-1m" => /not both/, "to=-1m" => /needs from/, "from=-1m&to=-2m" => /before to/,
      "from=8000000000" => /future/, "last=1m&base_from=-5m" => /together/, "last=1m&seconds=1" => /one of them/,
      "from=2026" => /part of a date/, "from=now-3M" => /minutes or months/,
      "last=1m&native=1" => /native/ }.each { |query, cause| assert_refused daemon, "/profile?#{query}", 400, cause }
    assert_refused daemon, "/profile?last=1m&type=wall", 422, /--always wall/
    assert_refused daemon, "/timeline?seconds=5", 400, /unknown parameter/
  end

  def assert_refused(daemon, path, status, cause)
    reply = daemon.get(path)
    assert_equal status.to_s, reply.code, path
    assert_match cause, reply.body
  end

  # Returns the daemon and the way into its mount, which no other process has.
  def serve_on_tmpfs(name, options, then_run = "")
    path = scratch(name).tap { Dir.mkdir(_1) }
    script = %(mount -t tmpfs -o #{options} tmpfs "$0" || exit; #{then_run} exec "$@")
    daemon = serve(@light, flags: ["--data-dir", path], prefix: ["unshare", "--mount", "sh", "-c", script, path])
    [daemon, "/proc/#{daemon.child.pid}/root#{path}"]
  end

  def assert_survives(daemon, cause)
    Patience.wait_for("two failed writes") { sleep(0.2) && faults(daemon, "write_failed") >= 2 }
    assert_equal 1, daemon.child.stderr.scan(cause).size, daemon.child.stderr
    assert_equal "200", daemon.get("/profile?last=1m").code
    Patience.wait_for("live samples") { total(daemon, "seconds=0.5").positive? }
  end

  def by_stack_and_labels(samples)
    samples.group_by { [_1.frames, _1.labels] }.transform_values { |alike| alike.map(&:values).transpose.map(&:sum) }
  end

  def kill(daemon) = daemons.delete(daemon).child.kill
  def total(daemon, query) = daemon.profile(query).samples.total
  def busy(profile) = profile.samples.through("Object#assorted").total
  def faults(daemon, reason) = daemon.metrics.fetch(%(rbloupe_history_faults_total{reason="#{reason}"}))
  def mode_of(path) = format("%o", File.stat(path).mode & 0o777)
  def range_of(reply) = reply["Rbloupe-Range"].split("/").map { |time| (Time.iso8601(time).to_r * 1000).to_i }
end
