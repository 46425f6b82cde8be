require_relative "helper"
require_relative "support/storefront"

class FlamegraphTest < EndToEndTest
  include Storefront

  FRAME = %r{<g class="(\w+)"><title>([^\n<]*)\n([^<]*)</title><rect [^>]*width="([\d.]+)%"}
  Frame = Struct.new(:colour, :name, :details, :width)

  def test_it_reads_without_script_and_zooms_and_searches_with_it
    daemon = serve(target = start_storefront).tap { _1.await(target.pid) }
    reply = daemon.get("/profile?seconds=1&format=flamegraph&keep=1")
    kept = "id=#{reply["Rbloupe-Profile-Id"]}"
    target.kill
    samples = daemon.profile(kept).samples
    share = 100.0 * samples.through("Cart#checkout").seconds / samples.seconds
    frames = frames_of(reply.body)

    assert_equal "image/svg+xml", reply.content_type
    assert_match(/\Adefault-src 'none'/, reply["Content-Security-Policy"])
    assert_equal %w[app gem ruby], frames.values_at("Cart#checkout", "Ledger.post", "Kernel#loop").map(&:colour)
    assert_match(/storefront\.rb:\d+\n[\d.]+ m?s \([\d.]+%\)\z/, frames["Cart#checkout"].details)
    assert_in_delta share, frames["Cart#checkout"].width, 0.01

    File.write(scratch("graph.svg"), reply.body)
    [daemon.url("/profile?#{kept}&format=flamegraph"), "file://#{scratch("graph.svg")}"].each do |url|
      browser.visit(url)
      assert_names_stay_text
      assert_zooms_and_searches(share)
      assert_empty browser.errors.grep_v(/favicon/)
    end
  end

  def test_a_deep_graph_opens_at_the_apps_code_under_its_controls
    target = start_target("layers.rb", env: { "RBLOUPE_SERVICE" => "<shop>", "DD_VERSION" => "#{"0123456789" * 4}_x" })
    daemon = serve(target).tap { _1.await(target.pid) }
    File.write(scratch("graph.svg"), svg = daemon.get("/profile?seconds=0.3&format=flamegraph").body.force_encoding("UTF-8"))
    target.kill
    assert_includes svg, ">&lt;shop&gt;, version 012345678901…_x · cpu: "
    assert_match(/>…\w+#price_with_tax<\/text>/, svg)

    [1400, 390].each do |width|
      browser.devtools("Emulation.setDeviceMetricsOverride", width: width, height: 700, deviceScaleFactor: 1, mobile: width < 500)
      browser.visit("file://#{scratch("graph.svg")}")
      assert_match(/\A<shop>, version 012345678901…_x · cpu: /, browser.text("#heading"))
      assert_equal [width, true, false], [browser.run("return innerWidth"), in_sight?("#price_with_tax"), in_sight?("all")]
      assert_match(/\A…\w+#price_with_tax\z/, browser.texts("#frames text").grep(/price/).first)
      assert_controls_in_sight
      browser.press("/", *"entry".chars)
      assert in_sight?("Site#entry")
      assert_controls_in_sight
    end
  end

  def test_a_comparison_shows_what_grew_and_what_has_gone
    frames = frames_of(comparison("flamegraph"))

    assert_equal %w[grew shrank], frames.values_at("Cart#checkout", "Cart#retired").map(&:colour)
    assert_operator frames["Cart#retired"].width, :>, 1
    assert_match(/^0 \(0\.00%\), -(.+) from \1 in the base\z/, frames["Cart#retired"].details)
  end

  def test_an_empty_profile_is_only_a_root
    daemon = serve(start_target("idle.rb"))

    assert_equal ["all"], frames_of(daemon.get("/profile?seconds=0.1&thread=none&format=flamegraph").body).keys
  end

  private

  # By name, the widest.
  def frames_of(svg)
    svg.dup.force_encoding("UTF-8").scan(FRAME).map { |*texts, width| Frame.new(*texts, width.to_f) }
       .sort_by(&:width).to_h { |frame| [frame.name, frame] }
  end

  def box_of(name)
    browser.run(<<~JS, name)
      const title = [...document.querySelectorAll("#frames title")].find((title) => title.textContent.includes(arguments[0]));
      return title.nextSibling.getBoundingClientRect().toJSON();
    JS
  end

  def in_sight?(name)
    box_of(name).then { _1["top"] >= browser.run("return scroller.getBoundingClientRect().top") && _1["bottom"] <= 700 }
  end

  def assert_controls_in_sight
    assert_equal %w[heading search reset], browser.run(<<~JS)
      return ["heading", "search", "reset"].map((id) => document.getElementById(id).getBoundingClientRect())
        .map(({ right, top }) => document.elementFromPoint(right - 20, top + 8)?.id);
    JS
  end

  def assert_names_stay_text
    assert_equal 1, browser.texts("script").size
    assert_empty browser.texts("parsererror")
    assert(browser.texts("title").any? { |title| title.include?(HOSTILE_AS_TEXT) })
  end

  def assert_zooms_and_searches(share)
    box = box_of("Cart#checkout")
    browser.click_at(box["x"] + box["width"] / 2, box["y"] + 5)
    assert_in_delta box_of("all")["width"], box_of("Cart#checkout")["width"], 1
    assert_equal 0, box_of(HOSTILE_AS_TEXT)["width"]

    browser.press(:escape, "/", *"CHECKOUT".chars)
    assert_in_delta box["width"], box_of("Cart#checkout")["width"], 1
    assert_in_delta share, browser.text("#matched").to_f, 0.1
  end
end
