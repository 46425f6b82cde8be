require "socket"
require_relative "helper"
require_relative "support/busy_files"
require_relative "support/hanging_mount"
require_relative "support/history_files"
require_relative "support/memory_limit"

# History with more rows than a profile holds, under the shipped limit on memory.
class BusyHistoryTest < EndToEndTest
  include MemoryLimit

  HOUR = 3_600_000
  DAY = 24 * HOUR

  def setup
    @idle = start("sleep", 600)
    @now = HistoryFiles.now_ms / HOUR * HOUR
    @files = HistoryFiles.new(scratch("history"))
  end

  def test_four_deploys_are_whole_and_equal_days_compare_equal
    releases = (1..4).map { BusyFiles.new(stacks: 1200, depth: 20, release: _1) }
    @files.replay(4, from: @now - (5 * DAY), grain: "1h", step: DAY) do |day|
      releases[day].file((100 * day)...((100 * day) + 32), 1..5)
    end
    daemon = serve_limited

    week = daemon.profile("last=7d")
    assert_equal %w[1 2 3 4], week.samples.label_values("release").sort
    week.samples.by_label("release").each_value { assert_whole releases.first, 32 * 5, _1 }
    assert_match(/all samples are without the label/, week.comments.join)
    assert_whole releases.first, 1, daemon.profile("last=7d&pid=301&thread=thread+2").samples

    day = ->(number) { (@now - ((5 - number) * DAY)) / 1000 }
    change = daemon.profile("from=#{day[2]}&to=#{day[4]}&base_from=#{day[0]}&base_to=#{day[2]}").samples
    assert_equal [0], by_leaf(change).values.uniq
    assert_equal 1200, by_leaf(change).size
    assert_peak_within 256 * MIB, daemon
  end

  def test_the_hour_of_200_workers_is_merged_whole
    work = BusyFiles.new(stacks: 280, depth: 20)
    @files.replay(13, from: @now - (48 * HOUR), grain: "5m") { |twelfth| work.file(1..200, [twelfth]) }
    daemon = serve_limited
    hour = "from=#{(@now / 1000) - (48 * 3600)}&to=#{(@now / 1000) - (47 * 3600)}"
    Patience.wait_for("the merge") { sleep(0.1) && @files.entries("cpu", "5m").size <= 1 }

    assert_whole work, 200 * 12, daemon.profile(hour).samples
    assert_equal 12 * work.thread_total, daemon.profile("#{hour}&pid=7").samples.total
    refute_match(/truncated|Note: to fit/, daemon.get("/profile?#{hour}&format=summary").tap(&:value).body)
    assert_peak_within 256 * MIB, daemon

    finish!(RBLOUPE, "report", @files.entries("cpu", "1h").first.path, "--file", "hour.pprof")
    assert_whole work, 200 * 12, Pprof.read(scratch("hour.pprof")).samples
  end

  def test_report_sums_busy_hours_without_cutting_off_the_last
    releases = (1..4).map { BusyFiles.new(stacks: 1200, depth: 3, release: _1) }
    @files.replay(4, from: @now - (5 * DAY), grain: "1h", step: DAY) { releases[_1].file(1..32, 1..5) }
    serve(@idle, flags: @files.flags)
    Patience.wait_for("the conversion") { sleep(0.1) && @files.entries(version: "v1").empty? }
    hours = @files.entries("cpu", "1h").first(4).map(&:path)

    assert_whole releases.first, 4 * 32 * 5, report(*hours).samples
    assert_whole releases.first, 4 * 5, report(*hours, "--label", "pid=7").samples
    change = by_leaf(report(*hours[2..], "--base", hours[0], "--base", hours[1]).samples)
    assert_equal [1200, [0]], [change.size, change.values.uniq]
  end

  # A week of wall time of 4,000 threads is as much.
  def test_a_range_of_over_73_years_is_refused_and_harms_no_file
    decades = BusyFiles.new(stacks: 7, depth: 3, period: 3 * (10**16))
    @files.replay(4, from: @now - (5 * DAY), grain: "1h", step: DAY) { decades.file([1], [1]) }
    daemon = serve(@idle, flags: @files.flags)

    reply = daemon.get("/profile?last=7d")
    assert_whole decades, 2, daemon.profile("from=#{(@now - (3 * DAY)) / 1000}").samples
    assert_equal "422", reply.code
    assert_match(/too large to add up; ask for a shorter time/, reply.body)
    refute_match(/left out/, daemon.child.stderr)
  end

  def test_a_file_too_large_for_its_own_release_is_read
    work = BusyFiles.new(stacks: 50, depth: 1000)
    @files.replay(1, from: @now - DAY) { work.file(1..10, [1], times: 280) }
    daemon = serve_limited

    assert_whole work, 10 * 280, daemon.profile("last=2d").samples
    assert_peak_within 256 * MIB, daemon
  end

  # Its files would take minutes to read, so only a query that ends early can pass.
  def test_a_long_query_holds_up_no_other_and_ends_with_its_client_or_the_daemon
    slow = BusyFiles.new(stacks: 50, depth: 1000).file(1..10, [1], times: 1000)
    @files.replay(1, from: @now - DAY) { slow }
    first = @files.entries.first
    (2..300).each { File.link(first.path, first.path.sub("-1-1.", "-#{_1}-#{_1}.")) }
    @files.replay(1, from: @now - DAY + 10_000, first: 301) { BusyFiles.new(stacks: 7, depth: 3).file([1], [1]) }
    daemon = serve(@idle, flags: @files.flags)

    client = start_long_query(daemon)
    assert_equal 28, daemon.profile("from=#{(first.to / 1000) + 1}").samples.total
    client.close
    Patience.wait_for("the query to end") { connections(daemon).zero? }

    client = start_long_query(daemon)
    daemon.child.signal("TERM")
    assert_exit 0, daemon.child
    refute_match(/stopping takes too long/, daemon.child.stderr)
  ensure
    client&.close
  end

  def test_a_sync_that_never_ends_holds_up_nothing
    HangingMount.obstacle&.then { skip _1 }
    disk = mount_slow_disk
    target = start_target("busy.rb")
    daemon = serve(target, flags: ["--data-dir", scratch("mount")])
    disk.wait_for("a sync") { disk.stdout.include?("held") }

    seen = daemon.profile("last=1h").samples.total
    asked = HistoryFiles.now_ms
    assert_operator seen, :>, 0
    Patience.wait_for("the next window") { sleep(0.1) && @files.entries.any? { _1.to > asked } }
    coverage = "#{@files.path}/v2/coverage.jsonl.gz"
    Patience.wait_for("the first record of coverage") { File.exist?(coverage) }
    first_until = JSON.parse(Zlib.gunzip(File.binread(coverage)))["until"]
    target.wait_for("a later second") { Time.now.to_i > first_until }
    daemon.get("/coverage").value
    daemon.child.signal("TERM")
    assert_exit 0, daemon.child
    refute_match(/warning/, daemon.child.stderr)
    assert_equal [10], @files.entries[1..-2].map { ((_1.to - _1.from) / 1000.0).round }.uniq
    restarted = serve(@idle, flags: @files.flags)
    assert_operator restarted.profile("last=1h").samples.total, :>, seen
    assert_operator JSON.parse(restarted.get("/coverage").body)["until"], :>, first_until
  ensure
    disk&.kill
    finish("umount", "--lazy", "--no-canonicalize", scratch("mount")) if disk
  end

  private

  def serve_limited = serve(@idle, flags: @files.flags, prefix: memory_limit(512 * MIB).prefix)

  def report(*arguments)
    finish!(RBLOUPE, "report", *arguments, "--file", "sum.pprof")
    Pprof.read(scratch("sum.pprof"))
  end

  def by_leaf(samples) = samples.group_by { _1.frames.last.name }.transform_values { _1.sum(&:count) }

  def assert_whole(work, threads, samples)
    assert_equal Array.new(work.stacks) { ["Work#step_#{_1}", threads * BusyFiles.count_of(_1)] }.to_h, by_leaf(samples)
  end

  # Each connection has a thread of its own. A merge may be running too.
  def connections(daemon)
    Dir["/proc/#{daemon.child.pid}/task/*/comm"].count { File.read(_1).start_with?("MHD-conn") }
  rescue Errno::ENOENT, Errno::ESRCH
    retry
  end

  def start_long_query(daemon)
    TCPSocket.new("127.0.0.1", daemon.port).tap do |client|
      client.write("GET /profile?last=2d HTTP/1.1\r\nHost: localhost\r\n\r\n")
      assert_nil client.wait_readable(0.5)
      assert_operator connections(daemon), :>, 0
    end
  end

  def mount_slow_disk
    finish!("gcc", "-o", "slow_sync_fs", fixture("slow_sync_fs.c"), *finish!(*%w[pkg-config --cflags --libs fuse3]).stdout.split)
    FileUtils.mkdir_p([@files.path, scratch("mount")])
    start(scratch("slow_sync_fs"), @files.path, scratch("mount")).tap { |disk| disk.wait_for("the mount") { disk.stdout.include?("mounted") } }
  end
end
