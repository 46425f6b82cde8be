require_relative "helper"
require_relative "support/paging"
require_relative "support/prefix_proxy"

# The page's views of a live profile, its address and Back, and what it says when a request fails.
class PageViewsTest < EndToEndTest
  include Paging

  GATEWAY_ERROR = "HTTP/1.0 502 Bad Gateway\r\nContent-Type: text/html\r\n\r\n<html><h1>nginx</h1></html>".freeze
  SIGN_IN = "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<html>Sign in</html>".freeze

  # One visit, since a browser takes seconds to start.
  def test_views_links_and_failures
    @target = start(*ruby_command("workshop.rb"), env: { "RBLOUPE_SERVICE" => "shop" })
    @line = @target.next_report
    @daemon = serve(@target).tap { _1.await(@target.pid) }
    @proxy = PrefixProxy.new(@daemon) { |path| @stand_in&.call(path) }

    assert_takes_any_parameter
    assert_has_one_row_for_a_line
    assert_keeps_methods_in_sight
    assert_finds_a_place
    assert_back_undoes
    assert_keys_leave_drop_downs_alone
    assert_breaks_down_wall_time
    assert_shows_idle_threads_on_demand
    assert_follows_an_edited_address
    assert_back_never_records
    assert_counts_down_any_duration
    assert_fits_narrow_screens
    assert_empty browser.errors
    assert_shows_a_request_that_may_be_older
    assert_names_failures
    assert_says_when_there_is_no_answer
    assert_says_what_a_restart_lost
  end

  private

  def kept = @daemon.profile("id=#{state["id"]}").samples
  def recordings = @proxy.paths.grep(/keep=1/).size
  def checked?(id) = browser.run("return document.getElementById(arguments[0]).checked", id)
  def flame_top = browser.run("return document.getElementById('flame').scrollTop")
  def breakdown = browser.texts("#breakdown button").to_h { _1.split.then { |value, share| [value, share.to_f] } }

  def assert_takes_any_parameter
    open_profile(@proxy, "Seconds=200ms&type=WALL&thread=ticker&thread=idler&idle=yes&by=thread&sort=total&limit=2&focus=sleep|pop&invert=0")

    assert_equal %w[idler ticker], kept.label_values("thread").sort
    assert_match(/\AAll processes · thread ticker or idler · wall/, browser.text("#summary"))
    assert_equal ["By thread", "By state"], browser.texts("#breakdown h2")
    assert_equal [2, "Total"], [names.size, browser.text("[aria-sort]")]
    assert_includes browser.text("#comments"), "/sleep|pop/"
    assert_equal [false, true], [checked?("invert"), checked?("idle")]
  end

  def assert_has_one_row_for_a_line
    open_profile(@proxy, "seconds=0.4&service=shop&by=line&sort=total")
    samples = kept
    share = 100.0 * samples.where { |sample| sample.frames.any? { _1.line == @line && _1.name.end_with?("#polish") } }.total / samples.total
    rows = browser.texts("#rank-rows tr").grep(/workshop\.rb:#{@line} .*#polish/)

    assert_equal 1, rows.size, rows
    assert_in_delta share, rows.first.scan(/(?<=s)[\d.]+(?=%)/).last.to_f, 0.06
    browser.click("#by-method")
  end

  def assert_keeps_methods_in_sight
    text, cell = browser.run(<<~JS)
      const name = [...document.querySelectorAll("#rank-rows bdi")].find(({ textContent }) => textContent.endsWith("#descend"));
      return [name, name.closest("td")].map((box) => box.getBoundingClientRect().toJSON());
    JS
    assert_operator text["width"], :>, cell["width"]
    assert_includes (cell["left"] + 100)..cell["right"], text["right"]
    fitted = browser.run("return import('./page/flame_paint.js').then(({ fit }) => [26, 12, 6, 4].map((room) => fit(arguments[0], room)))",
                         "block in Shop::OrdersController#polish")
    assert_equal ["…::OrdersController#polish", "…ller#polish", "polish", "pol…"], fitted
  end

  def assert_finds_a_place
    browser.press("/", *"workshop.rb:#{@line + 1}".chars)
    samples = kept

    assert_equal ["#polish"], names.map { _1[/#.*/] }
    assert_in_delta 100.0 * samples.where { |sample| sample.frames.any? { _1.line == @line + 1 && _1.name.end_with?("#polish") } }.total / samples.total,
                    browser.text("#matched").to_f, 0.06
    assert_operator flame_top, :>, 18 * 50
  end

  def assert_back_undoes
    browser.click("#rank-rows tr")
    await_text "#chosen", /#polish/
    browser.back
    await_text "#details h2", /Hottest lines/
    assert_equal "workshop.rb:#{@line + 1}", value_of("search")
    browser.back
    Patience.wait_for("no search") { value_of("search").empty? }
    assert shown?("profile")
  end

  def assert_keys_leave_drop_downs_alone
    browser.run("document.getElementById('type').focus()")
    browser.press("g")
    Patience.wait_for("hidden gems") { checked?("hide-gems") }
    assert_equal %w[cpu 1], [value_of("type"), state["hide_gems"]]
  end

  def assert_breaks_down_wall_time
    open_profile(@proxy, "seconds=0.4&type=wall&service=shop")
    busy = kept.where { _1.labels["thread"] != "idler" }

    assert shown?("breakdown")
    %w[running gvl-wait].each { assert_in_delta 100 * busy.labelled("state", _1).seconds / busy.seconds, breakdown[_1], 0.06 }
    browser.click("#breakdown [value='state=gvl-wait']")
    assert_equal ["state=gvl-wait", "(waiting for GVL)"], [state["where"], names.first]
    assert_match(/\Aworkshop\.rb:\d+ /, browser.text("#details .code"))
    browser.click("#breakdown [aria-pressed=true]")
  end

  def assert_shows_idle_threads_on_demand
    assert_empty names.grep(/Queue#pop/)
    browser.click("#idle")
    Patience.wait_for("the idle thread") { names.grep(/Queue#pop/).any? }
    assert_includes File.read(download("summary")), "Queue#pop"
  end

  def assert_follows_an_edited_address
    before = state["id"]
    edit_address(/type=wall/, "type=cpu")
    await_text "#summary", /\Ashop · cpu/
    refute_equal before, state["id"]
    browser.back
    await_text "#summary", /\Ashop · wall/
    assert_equal before, state["id"]
  end

  def assert_back_never_records
    browser.click("#seconds [value='300']")
    before = recordings
    browser.click("#record")
    Patience.wait_for("the recording") { recordings > before }
    browser.click("#cancel")
    await_text "#processes h1", /processes/
    browser.back
    await_text "#problem", /did not finish/
    assert_equal before + 1, recordings
  end

  def assert_counts_down_any_duration
    browser.visit(@proxy.url("/#view=profile&seconds=2min30s&invert=off"))
    assert_includes 91..150, await_text("#time-left", /s left/).to_i
    assert_nil browser.run("return import('./page/state.js').then((page) => page.currentState().invert)")
  end

  def assert_fits_narrow_screens
    browser.click("#home")
    await_text "#moment", /./
    browser.press("h", :page_up)
    [390, 768].each { |width| at_width(width) { assert_empty cut_off("#moment, #processes, #processes td"), "at #{width} px" } }
  end

  def assert_shows_a_request_that_may_be_older
    slowest = [true, false].map { { id: "1", endpoint: "A#b", pid: 1, start: 1e9, seconds: 2, may_be_older: _1, states: {}, waits: [] } }
    @stand_in = ->(path) { JSON.generate(notes: [], endpoints: [], slowest: slowest) if path.start_with?("/requests") }
    browser.click("nav [href='#view=requests']")

    await_text "#slow-rows", /or earlier/
    assert_equal ["at least 2.00 s", "2.00 s"], browser.texts("#slow-rows .number")
  end

  def assert_names_failures
    @stand_in = ->(_) { GATEWAY_ERROR }
    browser.visit(@proxy.url("/#view=threads&pid=#{@target.pid}"))
    refute_includes await_text("#problem", /proxy.* 502 Bad Gateway/), "<"
    @stand_in = ->(_) { SIGN_IN }
    browser.click("#retry")
    refute_includes await_text("#problem", /not rbloupe's/), "<"
  end

  def assert_says_when_there_is_no_answer
    gate = Queue.new
    @stand_in = ->(_) { gate.pop }
    browser.click("#retry")
    await_text "#time-left", /No answer from rbloupe for \d+ s/
    gate.close
    await_text "#threads-title", /3 threads/
  end

  def assert_says_what_a_restart_lost
    open_profile(@proxy, "seconds=0.1")
    @daemon.child.tap { _1.signal("TERM") }.wait
    @proxy.daemon = serve(@target)

    ask_to_download("pprof")
    await_text "#download-status", /no longer kept/
    browser.click("#hide-gems")
    await_text "#problem", /no longer kept/
    assert_equal [true, false, nil], [shown?("profile"), checked?("hide-gems"), state["hide_gems"]]
  end
end
