require_relative "helper"
require_relative "support/storefront"

# The page's timeline, over ten minutes of history in which a deploy replaces Cart#retired.
class TimelineTest < EndToEndTest
  include Storefront

  WINDOWS = 60

  # One visit, since a browser takes seconds to start.
  def test_from_a_range_to_a_comparison
    obstacle = Browser.obstacle(self)
    skip obstacle if obstacle
    idle = start_target("idle.rb")
    opening = Thread.new { browser }
    replay(*in_parallel([["retired"], []].map { |arguments| start_window(*arguments) }) { |started| finish_window(*started) })
    daemon = serve(idle, flags: ["--data-dir", scratch("past")])
    opening.value.visit(daemon.url("/#span=15m&until=#{@start + 900}"))

    assert_stacks_services
    assert_shows_a_range
    assert_compares
    assert_link_restores_both
    assert_works_by_keyboard
    assert_empty browser.errors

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

  def samples_of(path) = Pprof.new(finish!(RBLOUPE, "report", path, "--format", "pprof").stdout.b).samples

  def replay(before, after)
    @before, @after = [before, after].map { |path| samples_of(path) }
    @start = (Time.now.to_i - 1200) / 300 * 300
    FileUtils.mkdir_p(scratch("past/v2"), mode: 0o700)
    WINDOWS.times do |i|
      from_ms = (@start + 10 * i) * 1000 + 1
      FileUtils.cp(i < WINDOWS / 2 ? before : after, scratch("past/v2/cpu-10s-#{from_ms}-#{from_ms + 10_000}-#{i + 1}-#{i + 1}.rbh"))
    end
  end

  def state = URI.decode_www_form(browser.url[/#(.*)/, 1]).to_h
  def offsets = state.slice("base_from", "base_to", "from", "to").transform_values { (_1.to_f - @start).round }
  def shown?(id) = browser.run("return Boolean(document.getElementById(arguments[0]).offsetParent)", id)
  def await_samples(count) = Patience.wait_for(-> { "#{count} in #{browser.text("#summary")}" }) { browser.text("#summary").delete(",").include?(" #{count} samples") }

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
    assert shown?("unequal")
    browser.click("#equalize")
    assert_equal({ "base_from" => 160, "base_to" => 220, "from" => 400, "to" => 460 }, offsets)
    refute shown?("unequal")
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
