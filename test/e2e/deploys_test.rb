require "time"
require_relative "helper"
require_relative "support/history_files"
require_relative "support/serving"

# One version against another, and the marks between them.
class DeploysTest < EndToEndTest
  include Serving

  # For how late a process's start and end are noticed.
  TIME_ERROR = 0.5
  Run = Struct.new(:from, :to, :port) { def seconds = to - from }

  def setup
    @deployer = start_target("deployer.rb")
    @flags = HistoryFiles.new(scratch("history")).flags
    @daemon = serve(@deployer, flags: @flags)
    @runs = {}
  end

  def test_a_rolling_deploy_and_a_rollback_across_a_restart
    # The mailer's newest version is one that the shop had before the base's.
    [%w[shop old], %w[mailer a], %w[lagging a]].each { launch(*_1) }
    sleep 1.2
    # A version that only waits may have no samples.
    ask(@runs[%w[mailer a]].port, ["/spin/0.02"])
    replace("shop", "old", "a", requests: 40)
    replace("mailer", "a", "old", requests: 1)
    replace("shop", "a", "b", requests: 15)
    assert_live_base_is_from_history
    retire("shop", "b")

    @daemon.child.tap { _1.signal("TERM") }.wait
    @daemon = serve(@deployer, flags: @flags)
    assert_sides_are_their_versions
    assert_each_service_has_its_newest
    assert_filters
    assert_errors
    assert_marks
  end

  def test_ranges_that_meet_inside_a_window_do_not_share_it
    history = HistoryFiles.new(scratch("past"))
    @daemon.child.tap { _1.signal("TERM") }.wait
    window = File.binread(HistoryFiles.new(scratch("history")).entries("cpu").last.path)
    start = (Time.now.to_i - 200) / 10 * 10
    history.replay(5, from: start * 1000) { window }
    @daemon = serve(@deployer, flags: history.flags)
    reply = @daemon.get("/profile?base_from=#{start}&base_to=#{start + 25}&from=#{start + 25}&to=#{start + 50}&format=summary")
    own, base = %w[profile base].map { |side| reply.body[/#{side} covers (\S+)/, 1].split("/").map { Time.iso8601(_1).to_i - start } }

    assert_equal [[0, 20], [30, 50]], [base, own]
  end

  private

  def now = Time.now.to_f

  def launch(service, version)
    from = now
    @deployer.tell("start #{service} #{version}")
    @runs[[service, version]] = Run.new(from, nil, @deployer.next_report)
  end

  def retire(service, version)
    @deployer.tell("stop #{service} #{version}")
    @deployer.next_report
    @runs[[service, version]].to = now
    @daemon.processes
  end

  def replace(service, old, new, requests:)
    port = launch(service, new).port
    Patience.wait_for("the new version") { @daemon.processes.any? { _1.values_at("service", "version") == [service, new] } }
    retire(service, old)
    ask(port, ["/spin/0.02"] * requests, pause: 0.02)
  end

  def json(path) = JSON.parse(@daemon.get(path).tap(&:value).body)

  # Its own pairs of service and version, and its base's.
  def sides_of(profile)
    profile.samples.partition { !_1.labels["pprof::base"] }
           .map { |samples| samples.map { _1.labels.values_at("service", "version") }.uniq.sort }
  end

  def verdict(query) = @daemon.get("/profile?#{query}&format=summary").tap(&:value).body[/^.*Compared.*$/]

  def assert_live_base_is_from_history
    client = Thread.new { ask(@runs[%w[shop b]].port, ["/spin/0.02"] * 5, pause: 0.1) }
    assert_equal [[%w[shop b]], [%w[shop a]]], sides_of(@daemon.profile("seconds=0.5&service=shop&base_version=a"))
    client.join
  end

  def assert_sides_are_their_versions
    query = "last=1h&version=b&base_version=a"
    old, new = @runs.values_at(%w[shop a], %w[shop b])
    profile = @daemon.profile(query)
    scale = lambda do |per|
      bases = ["#{query}&per=#{per}", "#{query}&per=run"].map { @daemon.profile(_1).samples.labelled("pprof::base", true) }
      bases.map(&:seconds).reduce(:/)
    end

    assert_equal [[%w[shop b]], [%w[shop a]]], sides_of(profile)
    assert_includes profile.comments, "this is version b of shop; its base is a of shop"
    assert_in_delta new.seconds, profile.duration_nanos / 1e9, TIME_ERROR
    assert_in_delta old.seconds, profile.duration_nanos / 1e9 / scale.call("second"), TIME_ERROR
    assert_in_delta 20.0 / 40, scale.call("request"), COUNT_ERROR
    assert_match(/Compared per request/, verdict("last=1h&version=%20b&base_version=%EF%BB%BFa%0D%0A"))
  end

  def assert_each_service_has_its_newest
    assert_equal [[%w[mailer old], %w[shop b]], [%w[mailer a], %w[shop a]]], sides_of(@daemon.profile("last=1h&base_version=a"))
  end

  def assert_filters
    cpu = json("/timeline?version=b")["windows"].map { _1["cpu_seconds"] }
    profile = @daemon.profile("last=1h&version=b")

    assert_equal [41, 20], %w[a b%0D].map { json("/requests?version=#{_1}")["endpoints"].sum { |row| row["count"] } }
    assert_equal ["shop"], cpu.flat_map(&:keys).uniq
    assert_in_delta profile.samples.seconds, cpu.sum { _1["shop"] || 0 }, 0.001 * cpu.size
    assert_in_delta @runs[%w[shop b]].seconds, profile.duration_nanos / 1e9, TIME_ERROR
    assert_equal ["old"], json("/timeline?figure=resident&version=old")["processes"].map { _1["version"] }.uniq
  end

  def assert_errors
    assert_match(/\Abase_version: a version is text of 1 to/, @daemon.get("/profile?base_version=").body)
    { "last=1h&service=shop&base_version=z" => /\Abase_version: there is no version 'z' in that range.*: b of shop, a of shop, old of shop$/,
      "last=1h&version=z&base_version=a" => /\Aversion: there is no version 'z' .*b of shop/,
      "seconds=1&version=b&base_version=a" => /no version 'b' running now.*old of mailer/,
      "last=1h&service=lagging&base_version=a" => /no other version .*: a of lagging$/,
      "last=1h&base_from=-3h&base_to=-2h&base_version=a" => /between base_from and base_to; no process there has one/ }
      .each do |query, cause|
      reply = @daemon.get("/profile?#{query}")
      assert_equal "422", reply.code, query
      assert_match cause, reply.body
    end
  end

  def assert_marks
    since = now
    launch("shop", "a")
    marks = Patience.wait_for("the rollback") { json("/timeline")["deploys"].then { _1 if _1.size >= 4 } }

    assert_equal [%w[shop old a], %w[mailer a old], %w[shop a b], %w[shop b a]], marks.map { _1.values_at("service", "previous", "version") }
    assert_in_delta @runs[%w[shop b]].from, marks[2]["time"], TIME_ERROR
    assert_equal [marks.last.except("time")], json("/timeline?from=#{since.round(3)}")["deploys"].map { _1.except("time") }
    assert_equal [marks[1]], json("/timeline?figure=resident&service=mailer")["deploys"]
  end
end
