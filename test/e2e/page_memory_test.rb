require_relative "helper"
require_relative "support/foreign_pprof"
require_relative "support/history_files"
require_relative "support/paging"
require_relative "support/prefix_proxy"

# The page's view of memory: the timeline's lines, the ways on from one, and profiles in bytes.
class PageMemoryTest < EndToEndTest
  include Paging

  MIB = 2**20
  WINDOWS = 60

  def setup
    @master = start(*ruby_command("growing_worker.rb"), env: { "RBLOUPE_SERVICE" => "shop" })
    @worker = @master.next_report["pid"]
  end

  # History counts memory once it has lasted for a window, which passes during the other steps.
  def test_from_a_worker_that_grew_to_its_holders_and_lines
    browser
    keeper = serve(@master, flags: %w[--always rss]).tap { _1.await(@worker) }
    daemon = serve(@master, flags: replay_growth.flags)
    browser.visit(daemon.url("/#span=15m&until=#{@start + 900}"))

    assert_leads_with_the_worker
    assert_narrows_and_sums
    assert_reads_typed_times daemon
    assert_shows_bytes daemon
    assert_empty browser.errors

    plain = serve(@master).tap { _1.await(@worker) }
    assert_leads_to_the_holders plain
    assert_leads_to_the_lines_in_history keeper
    assert_leads_to_live_lines plain
  end

  private

  def grow = @master.tap { _1.tell("grow") }.next_report
  def follow(lead) = browser.click("#lines [aria-label='#{lead} of #{@worker}']:not([hidden])")
  def await_names(*names) = Patience.wait_for(-> { "#{names} in #{browser.texts("#lines li")}" }) { browser.texts("#lines .name") == names }

  def open_timeline(daemon) = browser.visit(daemon.url("/#figure=resident"))

  def assert_leads_to_the_holders(daemon)
    open_timeline(daemon)
    follow("Holders")

    assert_match(/heap/, browser.text("#summary"))
    assert_equal "Largest", browser.text("#details h2").strip
    assert_equal({ "view" => "profile", "pid" => @worker.to_s, "type" => "heap" }, state.except("id", "for"))
    assert_equal "", browser.run("return document.getElementById('seconds').value")
    assert_match(/MiB/, browser.texts("#rank-rows tr").find { _1.include?("Cache::STORE") })
  end

  def assert_leads_to_the_lines_in_history(daemon)
    Patience.wait_for("the growth in history") { daemon.profile("type=rss&last=5m").samples.through("Cache.leak").any? }
    open_timeline(daemon)
    follow("Lines")

    assert_match(/growing_worker\.rb:\d+ .*Cache\.leak/, browser.text("#details .code"))
    assert_equal [@worker.to_s, "rss", true], [*state.values_at("pid", "type"), state.key?("from")]
  end

  def assert_leads_to_live_lines(daemon)
    open_timeline(daemon)
    follow("Lines")

    assert_match(/\ARecording Process #{@worker}/, browser.text("#waiting-for"))
    assert_equal [@worker.to_s, "rss", "10"], state.values_at("pid", "type", "seconds")
  end

  # The last window of a daemon that is stopped.
  def take_window
    history = HistoryFiles.new(scratch("window-#{children.size}"))
    daemon = serve(@master, flags: history.flags).tap { |server| [@master.pid, @worker].each { server.await(_1) } }
    resident = daemon.processes.to_h { [_1["pid"], _1["figures"]["resident_bytes"]] }
    daemon.child.tap { _1.signal("TERM") }.wait
    [File.binread(history.entries("cpu", "10s").last.path), resident]
  end

  def replay_growth
    small, @small = take_window
    grow
    large, @large = take_window
    @start = (Time.now.to_i - 1200) / 300 * 300
    HistoryFiles.new(scratch("past")).tap { |past| past.replay(WINDOWS, from: (@start * 1000) + 1) { _1 < WINDOWS / 2 ? small : large } }
  end

  def assert_mebibytes(expected, text)
    shown = text.scan(/([-+]?[\d.]+) MiB/).flatten
    assert_equal expected.size, shown.size, text
    expected.zip(shown) { |bytes, mebibytes| assert_in_delta bytes.fdiv(MIB), mebibytes.to_f, 1 }
  end

  def assert_leads_with_the_worker
    browser.text("#moment")
    browser.click("#figure [value=resident]")
    await_names "#{@worker} worker <b>0", "#{@master.pid} growing_worker.rb"

    assert_equal "resident", state["figure"]
    assert_mebibytes [@large[@worker], @large[@worker] - @small[@worker]], browser.text("#lines .number")
    heights = browser.run("return [...document.querySelectorAll('#stack .line')].map((line) => line.getBBox().height)")
    assert_equal 2, heights.size
    assert_in_delta (@large[@worker] - @small[@worker]) / (1.1 * @large[@worker]), heights.last, 0.02
  end

  def assert_narrows_and_sums
    browser.click("#lines [value='#{@worker}']")
    await_names "#{@worker} worker <b>0"
    assert_equal @worker.to_s, state["pid"]
    browser.click("#lines [aria-pressed=true]")
    browser.click("#lines-of [value=service]")
    browser.run("location.reload()")
    await_names "shop"
    assert_mebibytes [@large.values.sum, @large.values.sum - @small.values.sum], browser.text("#lines .number")
  end

  # The daemon is the oracle, in a browser whose own clock is not on UTC.
  def assert_reads_typed_times(daemon)
    browser.devtools("Emulation.setTimezoneOverride", timezoneId: "Asia/Tokyo")
    times = ["20201229", "202012290312", "20201229031205", "2020-12-29", "2020-12-29T03:12", "2020-12-29t03:12:05,5z",
             "2020-12-29 03:12:05 02", "20201229T0312-0530", "1609211525.25"]
    expected = times.map { JSON.parse(daemon.get("/timeline?#{URI.encode_www_form(from: _1)}").body)["from"] }
    assert_equal [*expected, nil], browser.run("return import('/page/times.js').then((page) => arguments[0].map(page.secondsOf))", [*times, "-5m"])

    from, to = [101, 200].map { Time.at(@start + _1).utc.strftime("%Y%m%d%H%M%S") }
    open_profile(daemon, "from=#{from}&to=#{to}&span=15m&until=#{@start + 900}")
    assert_in_delta 100.0 / 9, browser.await("return document.querySelector('#ranges .band')?.style.left").to_f, 0.01
  end

  def assert_shows_bytes(daemon)
    amounts = { "Grown" => [3 << 30], "Shrunk" => [-(1 << 30)], "Small" => [40] }
    File.binwrite(scratch("heap.pb"), ForeignPprof.build(%w[inuse_space/bytes], amounts))
    json = finish!(RBLOUPE, "report", scratch("heap.pb"), "--format", "page").stdout
    @proxy = PrefixProxy.new(daemon) { |path| json if path.start_with?("/profile") }
    browser.visit(@proxy.url("/#view=profile"))
    browser.text("#rank-rows tr")

    assert_equal ["3.00 GiB75.0%", "-1.00 GiB-25.0%", "40 B0.0%"], browser.texts("#rank-rows td:first-child").first(3)
    assert_includes browser.text("#legend"), "Shrank"
    assert_equal %w[Grown main Shrunk Small], browser.texts("#details .code").map(&:strip)
  end
end
