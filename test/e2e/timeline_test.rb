require "time"
require_relative "helper"
require_relative "support/history_files"
require_relative "support/paging"
require_relative "support/prefix_proxy"

# The page's timeline, over ten minutes of history in which a deploy replaces Cart#retired.
# The same happened three hours before, and the daemon merges those windows.
class TimelineTest < EndToEndTest
  include Paging

  WINDOWS = 60
  COMMIT = "3f9c2ab71d0e4c5566778899aabbccddeeff0011".freeze

  # One visit, since a browser takes seconds to start.
  def test_from_a_range_to_a_comparison
    obstacle = Browser.obstacle(self)
    skip obstacle if obstacle
    idle = start_target("idle.rb")
    opening = Thread.new { browser }
    replay(*in_parallel([["retired"], []].map { |arguments| start_window(*arguments) }) { |started| finish_window(*started) })
    @daemon = serve(idle, flags: @past.flags)
    @proxy = PrefixProxy.new(@daemon)
    opening.value.visit(@proxy.url("/#span=15m&until=#{@start + 900}"))

    assert_stacks_services
    assert_forgets_earlier_choices idle
    assert_shows_a_range
    assert_compares
    assert_swaps_and_changes_the_unit
    assert_link_restores_both
    assert_works_by_keyboard
    assert_sets_noise_apart
    assert_follows_edited_times
    assert_draws_relative_ranges
    assert_draws_merged_history
    assert_leaves_out_the_open_window
    assert_empty browser.errors
    assert_survives_a_restart idle
    assert_compares_a_deploy

    browser.visit(serve(idle, flags: ["--no-history"]).url("/"))
    assert_match(/keeps no history/, browser.text("#timeline-problem"))
    assert browser.run("return document.querySelector('#problem').hidden && !document.querySelector('#chart').offsetParent")
  end

  private

  # Only a file that a daemon wrote has the timeline's totals.
  def start_window(*arguments)
    targets = [start_storefront(*arguments), start_target("busy.rb", env: { "RBLOUPE_SERVICE" => "<b>mail" })]
    directory = scratch("window-#{arguments.size}")
    [serve(*targets, flags: ["--data-dir", directory]), targets, directory]
  end

  def finish_window(daemon, targets, directory)
    targets.each { |target| daemon.await(target.pid) }
    Patience.wait_for("both services") { daemon.profile("seconds=0.3").samples.label_values("service").size == 2 }
    daemon.child.tap { _1.signal("TERM") }.wait
    targets.each(&:kill)
    Dir["#{directory}/v2/cpu-10s-*"].max_by { |path| samples_of(path).total }
  end

  def profile_of(path) = Pprof.new(finish!(RBLOUPE, "report", path, "--format", "pprof").stdout.b)
  def samples_of(path) = profile_of(path).samples

  def replay(before, after)
    @before, @after = [before, after].map { |path| samples_of(path) }
    # Each holds less history than the ten seconds that its name says, as if the daemon had paused.
    @before_seconds, @after_seconds = [before, after].map { |path| profile_of(path).duration_nanos / 1e9 }
    @start = (Time.now.to_i - 1200) / 300 * 300
    @old = @start - 3 * 3600
    @past = HistoryFiles.new(scratch("past"))
    { @old => 1, @start => 1081 }.each do |start, first|
      @past.replay(WINDOWS, from: start * 1000 + 1, first: first) { File.binread(_1 < WINDOWS / 2 ? before : after) }
    end
  end

  def offsets = state.slice("base_from", "base_to", "from", "to").transform_values { (_1.to_f - @start).round }
  def await_samples(count) = Patience.wait_for(-> { "#{count} in #{browser.text("#summary")}" }) { browser.text("#summary").delete(",").include?(" #{count} samples") }

  def shop(samples) = samples.labelled("service", "shop")
  def band = browser.run("const { left, right } = document.querySelector('#ranges .band').style; return [left, right]").map(&:to_f)

  # From the middle of one window to the middle of another.
  def drag(first, last)
    box = browser.run("return document.querySelector('#chart').getBoundingClientRect().toJSON()")
    browser.drag(*[first, last].map { |window| box["x"] + box["width"] * (window + 0.5) / 90 }, box["y"] + 30)
  end

  def assert_stacks_services
    browser.text("#services")
    names, cores = browser.texts("#services button").map(&:split).transpose
    assert_equal %w[<b>mail shop], names
    names.zip(cores) { |name, mean| assert_in_delta (@before + @after).labelled("service", name).seconds / 20, mean.to_f, 0.006 }
    assert_equal 3, browser.texts("#stack path").size
  end

  def assert_forgets_earlier_choices(idle)
    browser.click("#services [value=shop]")
    assert_equal "shop", state["service"]
    browser.click("#services [value=shop]")
    browser.click(".process a")
    await_text "#threads-title", /Process #{idle.pid}/
    browser.back
    browser.click("#type [value=wall]")
    browser.click(".process button")
    await_text "#waiting-for", /Process #{idle.pid}: Wall time/
    browser.back
    await_text "#hint", /All processes: CPU/
  end

  def assert_shows_a_range
    drag(45, 40)
    await_samples(6 * @after.total)
    assert_equal({ "from" => 400, "to" => 460 }, offsets)
    browser.click("#services [value=shop]")
    await_samples(6 * @after.labelled("service", "shop").total)
    drag(70, 80)
    assert_equal({ "from" => 400, "to" => 460 }, offsets)
  end

  def assert_compares
    browser.holding(:shift) { drag(10, 21) }
    assert_equal({ "base_from" => 100, "base_to" => 220, "from" => 400, "to" => 460 }, offsets)
    assert_match(/\ACompared per second: /, await_text("#verdict", /./))
    assert_lengths 12 * @before_seconds, 6 * @after_seconds
    assert_equal %w[Cart#checkout Cart#retired], names.first(2).sort
    assert_change "Cart#checkout", shop(@after).through("Cart#checkout").seconds / @after_seconds
    assert_change "Cart#retired", -shop(@before).through("Cart#retired").seconds / @before_seconds
  end

  # Two units are shown, so the seconds are there up to an hour.
  def assert_lengths(*expected)
    await_text "#range-times > :last-child", /(s|min)\z/
    shown = browser.texts("#range-times .faint:last-child").map { 60 * _1[/\d+(?= min)/].to_i + _1[/\d+(?= s)/].to_i }
    assert_equal expected.size, shown.size
    expected.zip(shown) { |seconds, length| assert_in_delta seconds, length, 0.6 }
  end

  # The page rounds to the digits that the samples support, which are at least one.
  def assert_change(name, seconds)
    text = browser.run("return document.querySelectorAll('#rank-rows tr[tabindex]')[arguments[0]].cells[1].firstChild.data", names.index(name))
    assert_in_delta seconds, text.to_f / (text.end_with?("ms") ? 1000 : 1), seconds.abs / 10, text
  end

  def assert_swaps_and_changes_the_unit
    browser.click("#swap")
    await_text "#ranges", /BaseCompared/
    await_profile
    assert_equal({ "base_from" => 400, "base_to" => 460, "from" => 100, "to" => 220 }, offsets)
    assert_change "Cart#retired", shop(@before).through("Cart#retired").seconds / @before_seconds
    browser.click("#per [value=run]")
    await_text "#verdict", /as recorded|per run/
    assert_change "Cart#retired", 12 * shop(@before).through("Cart#retired").seconds
    browser.click("#swap")
    await_profile
  end

  def assert_link_restores_both
    url = browser.url.sub(/&id=\w+/, "")
    browser.visit("about:blank")
    browser.visit(url)
    assert_match(/\Ashop .*in the base/, browser.text("#summary"))
    browser.text("#ranges")
    assert_equal %w[Before After], browser.texts("#ranges .band")
    assert_match(/-100%/, browser.texts("#rank-rows tr").find { _1.include?("Cart#retired") })
  end

  def assert_sets_noise_apart
    open_profile(@proxy, "from=#{@start + 101}&to=#{@start + 280}&base_from=#{@start + 1}&base_to=#{@start + 60}")

    assert_equal "Nothing changed by more than sampling noise", browser.text("#details")
    assert_equal "Within sampling noise", browser.text("#rank-rows tr")
    assert_empty browser.texts("#rank-rows .number:not(.noise)")
  end

  def assert_compares_a_deploy
    script = %(KAMAL_VERSION=#{COMMIT} "$@" retired & read -r line; kill $!; RBLOUPE_SERVICE_VERSION="<b>v2" "$@")
    launcher = start("sh", "-c", script, "sh", *ruby_command("storefront.rb"), env: { "RBLOUPE_SERVICE" => "shop" })
    daemon = serve(launcher, flags: ["--data-dir", scratch("deploy")])
    await_cpu = ->(version) { Patience.wait_for(version) { daemon.profile("last=1m").samples.labelled("version", version).seconds > 1.2 } }
    await_cpu.call(COMMIT)
    launcher.tell("deploy")
    await_cpu.call("<b>v2")
    launcher.kill
    browser.visit(daemon.url("/"))

    assert_equal "<b>v2", await_text("#deploys", /./)
    browser.click("#deploys a")
    await_text "#verdict", /\ACompared per second/
    assert_equal ["shop", "<b>v2", COMMIT], state.values_at("service", "version", "base_version")
    assert_includes browser.text("#summary"), "base version 3f9c2ab71d0e… · "
    assert_equal %w[Cart#checkout Cart#retired], names.first(2).sort
    assert_match(/new\z/, browser.texts("#rank-rows td:nth-child(2)")[names.index("Cart#checkout")])
    browser.click("#swap")
    await_text "#summary", /base version <b>v2/
    assert_match(/new\z/, browser.texts("#rank-rows td:nth-child(2)")[names.index("Cart#retired")])

    edit_address(/#.*/, "#view=profile&last=5m&base_version=#{COMMIT}")
    await_text "#summary", /\AAll processes · base version/
    browser.click("#swap")
    assert_equal [COMMIT, "<b>v2"], state.values_at("version", "base_version")
  end

  def assert_follows_edited_times
    open_profile(@proxy, "from=#{@start + 401}&to=#{@start + 420}")
    await_samples(2 * @after.total)
    edit_address(/to=\d+/, "to=#{@start + 450}")
    await_samples(5 * @after.total)
    edit_address(/\z/, "&service=shop")
    await_samples(5 * shop(@after).total)
  end

  # Only the first ten of the timeline's fifteen minutes have history.
  def assert_draws_relative_ranges
    open_profile(@proxy, "from=-1h&to=now-#{Time.now.to_i - @start - 700}s&span=15m&until=#{@start + 900}")
    assert_lengths 30 * (@before_seconds + @after_seconds)
    [0, 100.0 / 3].zip(band) { |expected, percent| assert_in_delta expected, percent, 0.01 }
  end

  # The link names no span, and asks for less than a window.
  def assert_draws_merged_history
    Patience.wait_for("the merge") { @past.entries("cpu", "10s").none? { _1.from < @start * 1000 } }
    from, to = [330, 340].map { Time.at(@old + _1).utc.strftime("%FT%T") }
    open_profile(@proxy, "from=#{from}&to=#{to}")

    await_samples(30 * @after.total)
    assert_lengths 30 * @after_seconds
    Patience.wait_for("the range in sight") { band.all?(&:positive?) }
    assert_in_delta 100.0 * 300 / 3600, 100 - band.sum, 0.01
  end

  def assert_leaves_out_the_open_window
    Patience.wait_for("a closed window") { @past.entries("cpu", "10s").last.from > (@start + 900) * 1000 }
    browser.visit("about:blank")
    browser.visit(@proxy.url("/#span=15m"))
    await_text "#moment", /Mean/
    drag(60, 89)
    await_profile
    query = URI.encode_www_form(state.slice("from", "to"))
    covered = @daemon.get("/profile?#{query}")["Rbloupe-Range"].split("/").map { Time.iso8601(_1).to_f }

    covered.zip(state.values_at("from", "to")) { |time, asked| assert_in_delta asked.to_f, time, 0.002 }
  end

  def assert_survives_a_restart(idle)
    open_profile(@proxy, "from=#{@start + 401}&to=#{@start + 420}")
    lost = state["id"]
    @daemon.child.tap { _1.signal("TERM") }.wait
    @proxy.daemon = serve(idle, flags: @past.flags)

    assert_equal 2 * @after.total, Pprof.read(download("pprof")).samples.total
    browser.click("#hide-gems")
    Patience.wait_for("the profile again") { ![nil, lost].include?(state["id"]) }
    await_samples(2 * @after.total)
    refute_includes names, "Ledger.post"
  end

  def assert_works_by_keyboard
    browser.press("c", "h", :right)
    browser.holding(:shift) { browser.press(:right, :right) }
    browser.press(:enter)
    assert_equal({ "from" => 410, "to" => 440 }, offsets)
    browser.press("c", :page_up, :page_up, :enter)
    assert_equal({ "base_from" => 190, "base_to" => 200, "from" => 410, "to" => 440 }, offsets)
    assert_match(/\A\d\d:.* 10 s\. .*shop/m, browser.text("#spoken").sub(/\A\w+ \d+, /, ""))
  end
end
