require_relative "helper"
require_relative "support/foreign_pprof"
require_relative "support/paging"
require_relative "support/prefix_proxy"
require_relative "support/reports"

class PageTest < EndToEndTest
  include Paging

  ROW_HEIGHT = 18

  def test_from_the_processes_to_the_guilty_line_under_a_path_prefix
    target, daemon = serve_storefront
    @proxy = PrefixProxy.new(daemon)
    browser.visit(@proxy.url("/"))
    assert_lists target
    samples = record_service(daemon)
    target.signal("STOP") # which leaves its CPU to the browser

    assert_finds_the_line samples
    assert_sorts
    assert_searches samples
    assert_zooms_and_inverts
    assert_hides_gems samples
    assert_link_restores_the_view
    assert_downloads samples
    assert_follows_the_scheme
    target.signal("CONT")
    assert_snapshot
    assert_empty browser.errors
    assert_empty(@proxy.paths.reject { |path| path.start_with?("#{PrefixProxy::PREFIX}/") })
    assert_empty(browser.run("return performance.getEntriesByType('resource').map((entry) => entry.name)")
                        .reject { |url| url.start_with?(@proxy.url("/")) })
  end

  def test_a_hundred_thousand_nodes
    target = start_target("maze.rb")
    daemon = serve(target, rate: 2000).tap { _1.await(target.pid) }
    id = Patience.wait_for("100,000 nodes") do
      reply = daemon.get("/profile?seconds=2&format=page&keep=1")
      reply["Rbloupe-Profile-Id"] if JSON.parse(reply.body)["stacks"]["parent"].size >= 100_000
    end
    target.kill
    browser.visit(daemon.url("/#view=profile&id=#{id}"))

    assert_match(/\A200 of 5\d\d/, browser.text("#rank-count"))
    browser.run("document.querySelector('#ranking .scrolls').scrollTop = 900")
    browser.click("#sort-total")
    assert_equal 0, browser.run("return document.querySelector('#ranking .scrolls').scrollTop")
    browser.press("i", "f", :down, :down, :enter, "/", *"turn_499".chars)
    assert_equal ["Maze#turn_499"], names
    assert_equal 2, state["zoom"].split(".").size
    assert_empty browser.errors
  end

  def test_estimates_have_only_the_digits_that_their_samples_support
    target = start_target("idle.rb")
    browser.visit(serve(target).url("/"))
    cells = browser.run(<<~JS)
      return Promise.all([import("/page/profile.js"), import("/page/ranking.js"), import("/page/rank_rows.js")]).then(([p, r, rows]) => {
        const stacks = new p.Stacks({
          unit: "count", labelSets: [{}], methods: ["common", "rare", "exact"].map((name) => ({ name, file: "", origin: "app" })),
          stacks: { parent: [0, 0, 0, 0], method: [-1, 0, 1, 2], line: [null, 1, 1, 1] },
          rows: { stack: [1, 2, 3], labels: [0, 0, 0], now: [87654, 1777, 10569], base: [0, 0, 0], error: [2772, 1777, 0] },
        });
        return rows.rankRows(stacks, r.rankMethods(stacks), { columns: ["self"] }).map((row) => [...row.cells[0].childNodes].map((node) => node.textContent));
      });
    JS
    assert_equal [%w[88,000 88%], %w[2,000 2%], %w[10,569 10.6%]], cells
  end

  # The terminal's table goes by amounts_change_score(). Amounts below zero, and exact ones, have rules of their own.
  def test_noise_is_what_the_daemon_takes_for_noise
    pairs = [[0, 0..24], [3, 0..40], [40, 20..150], [-40, -150..-20]].flat_map { |base, range| range.map { [1000 * _1, 1000 * base] } }
    pairs += [[1001, 1001], [2001, 1001], [1_000_000, 10_000_000]]
    now, base = pairs.transpose.zip(%w[now base]).map do |amounts, name|
      values = amounts.each_with_index.to_h { |amount, i| ["m#{i}", [amount]] }.reject { |_, (amount)| amount.zero? }
      pprof = ForeignPprof.build(%w[inuse_space/bytes], values) { |(amount)| amount.abs / 1000 if amount.even? }
      scratch("#{name}.pb").tap { File.binwrite(_1, pprof) }
    end
    report = ->(*flags) { finish!(RBLOUPE, "report", now, "--base", base, "--per", "share", *flags).stdout }
    changed, noise = report.call(*%w[--format summary --sort total --limit 0]).split("Within sampling noise:").map { _1.scan(/\bm\d+\b/).sort }
    browser.visit(serve(start_target("idle.rb")).url("/"))
    judged = browser.run(<<~JS, report.call("--format", "page"))
      return Promise.all([import("/page/profile.js"), import("/page/ranking.js")]).then(([p, r]) => {
        const profile = JSON.parse(arguments[0]);
        const ranks = r.rankMethods(new p.Stacks(profile));
        return [false, true].map((side) => ranks.filter(({ total }) => p.isNoise(profile, total) === side).map(({ method }) => profile.methods[method].name));
      });
    JS

    assert_equal([changed, noise], judged.map { _1.sort - ["main"] })
  end

  def test_files_that_end_alike_have_a_row_each_with_its_line
    target = start_target("namesakes.rb")
    daemon = serve(target).tap { _1.await(target.pid) }
    id = daemon.get("/profile?seconds=0.5&format=page&keep=1")["Rbloupe-Profile-Id"]
    target.kill
    browser.visit(daemon.url("/#view=profile&id=#{id}"))

    browser.text("#rank-rows tr")
    assert_equal %w[blog shop].map { "block in <main> #{_1}/tasks/run.rb:0" }, rows.map(&:last).grep(/run\.rb/).sort
    assert_empty browser.errors
  end

  def test_a_comparison_of_ranges_and_failures
    json = comparison("page")
    daemon = serve(start_target("idle.rb"))
    @proxy = PrefixProxy.new(daemon) { |path| json if path.include?("from=-5m&to=-1m&base_from=-15m&base_to=-10m") }
    browser.visit(@proxy.url("/#view=profile&from=-5m&to=-1m&base_from=-15m&base_to=-10m"))

    assert_match(/in the base/, browser.text("#summary"))
    assert_match(/\A\+.*new\z/, row_of("Cart#checkout")[1])
    assert_match(/\A-.*-100%\z/, row_of("Cart#retired")[1])

    { "id=0" => /no longer kept/, "type=calls" => /--allow-call-probes/ }.each do |query, cause|
      browser.visit(@proxy.url("/#view=profile&#{query}"))
      await_text "#problem", cause
    end
  end

  def test_the_types_on_offer_are_the_daemons
    daemon = serve(start_target("idle.rb"))
    names = daemon.get("/profile?type=none").body[/the choices are: (.*)/, 1].split(", ")
    browser.visit(daemon.url("/"))
    offered = browser.run("return [...document.getElementById('type').options].map(({ value, text }) => [value, text])").to_h

    assert_equal names, offered.keys
    assert_equal ["CPU", "Wall time", "GC pauses"], offered.values_at("cpu", "wall", "gc")
    refute_includes offered.values, ""
    assert_equal "cpu", browser.run("return document.getElementById('type').value")
    assert_empty browser.errors
  end

  def test_the_page_needs_the_token
    File.write(scratch("token"), "sesame")
    daemon = serve(start_storefront, flags: ["--token-file", scratch("token")])
    assert_equal %w[401 401], %w[/ /page/main.js].map { |path| daemon.get(path).code }

    browser.visit(daemon.url("/#view=profile&seconds=0.2").sub("//", "//me:sesame@"))
    assert_match(/cpu: /, browser.text("#summary"))
  end

  def test_only_the_last_profiles_are_kept
    _, daemon = serve_storefront
    oldest, *, newest = Array.new(17) { daemon.get("/profile?seconds=10ms&keep=1")["Rbloupe-Profile-Id"] }
    codes = { "/profile?id=#{newest}" => "200", "/profile?id=#{oldest}" => "404", "/profile?id=#{newest}&type=gc" => "400",
              "/debug/pprof/profile?id=#{newest}" => "400", "/page/none.js" => "404" }

    assert_equal(codes, codes.to_h { |path, _| [path, daemon.get(path).code] })
    assert_nil daemon.get("/profile?seconds=10ms")["Rbloupe-Profile-Id"]
    assert_match(/\Adefault-src 'none'/, daemon.get("/")["Content-Security-Policy"])
  end

  private

  def serve_storefront
    target = start_storefront
    [target, serve(target).tap { _1.await(target.pid) }]
  end

  def rows = browser.run("return [...document.querySelectorAll('#rank-rows tr')].map((row) => [...row.cells].map((cell) => cell.textContent))")
  def row_of(name) = rows.find { |row| row.last.start_with?("#{name} ") }

  def assert_percent(part, whole, text)
    assert_in_delta 100 * part.seconds / whole.seconds, text[/[\d.]+(?=%)/].to_f, 0.06
  end

  def assert_lists(target)
    Patience.wait_for("a CPU share") { browser.texts(".process td")[3].to_f.positive? }
    name, pid, ruby, _cpu, memory, slots, *, threads, _actions = browser.texts(".process td")

    assert_equal ["storefront.rb", target.pid.to_s, "#{ruby_version} no JIT", "2"], [name.strip, pid, ruby, threads]
    assert_match(/\A[\d.]+ MiB [\d.]+K\z/, "#{memory} #{slots}")
  end

  def record_service(daemon)
    browser.click("#target [value='service=shop']")
    browser.click("#seconds [value='1']")
    browser.click("#record")
    assert_match(/\Ashop · cpu: /, browser.text("#summary"))
    assert_equal "Recording shop: CPU", browser.text("#waiting-for")
    daemon.profile("id=#{state["id"]}").samples
  end

  def assert_finds_the_line(samples)
    guilty = samples.where { |sample| sample.frames.any? { _1.name == "Cart#checkout" && _1.line == @guilty_line } }

    assert_equal "storefront.rb:#{@guilty_line} Cart#checkout", browser.text("#details .code")
    assert_percent guilty, samples, browser.text("#details .share")
    browser.press("t", :enter)
    assert_equal "Ledger.post", browser.text("#chosen")
    assert_includes browser.texts("#details td.code"), "storefront.rb:#{@guilty_line} Cart#checkout"
    assert(names.any? { |name| name.include?(HOSTILE_AS_TEXT) })
  end

  def assert_sorts
    browser.click("#sort-name")
    assert_equal names.sort, names
    browser.click("#sort-name")
    assert_equal names.sort.reverse, names
    browser.click("#sort-total")
    assert_match(/100\.0%\z/, rows.first[1])
    browser.click("#sort-self")
    browser.click("#by-line")
    assert_equal "ledger.rb:3 Ledger.post", rows.first.last
    browser.click("#by-method")
  end

  def assert_searches(samples)
    browser.press("/", *"LEDGER".chars)
    assert_equal ["Ledger.post"], names
    assert_percent samples.through("Ledger.post"), samples, browser.text("#matched")
    browser.press(:escape, :escape)
    assert_operator names.size, :>, 1
  end

  def assert_zooms_and_inverts
    corner = browser.run("return document.querySelector('canvas').getBoundingClientRect().toJSON()")
    browser.click_at(corner["x"] + 20, corner["y"] + 4.5 * ROW_HEIGHT)
    assert_equal ["Cart#checkout"] * 2, [browser.text("#chosen"), browser.text("#pointed b")]
    assert_equal 4, state["zoom"].split(".").size
    browser.back
    browser.await("return document.getElementById('reset').disabled")

    browser.press("i", "f", :down)
    assert_equal "Ledger.post", browser.text("#pointed b")
    browser.press(:down, :enter)
    assert_equal "Cart#checkout", browser.text("#chosen")
  end

  def assert_hides_gems(samples)
    browser.click("#hide-gems")
    Patience.wait_for("the daemon's view") { !names.include?("Ledger.post") }
    refute_includes File.read(download("collapsed")), "Ledger.post"
    charged = samples.through("Cart#checkout").where { |sample| !sample.has?("(garbage collection)") }
    assert_percent charged, samples, browser.text("#rank-rows .share")
  end

  def assert_link_restores_the_view
    browser.press("f", :down, :enter, "/", *"cart".chars)
    look = -> { browser.texts("#summary, #details, #rank-rows, #matched, #pointed b") << state }
    before = look.call
    url = browser.url
    browser.visit("about:blank")
    browser.visit(url)
    await_profile
    assert_equal before, look.call
  end

  def assert_downloads(samples)
    assert_empty Reports::FORMATS - browser.texts("#downloads a").map { |text| text[/[^.]+/] }
    sizes = browser.run(<<~JS)
      const read = async ({ href }) => fetch(href).then(async (reply) => (reply.ok ? (await reply.blob()).size : 0));
      return Promise.all([...document.querySelectorAll("#downloads a")].map(read));
    JS
    assert sizes.all?(&:positive?)

    assert_equal samples.total, Pprof.read(download("pprof")).samples.total
  end

  def assert_follows_the_scheme
    { "dark" => "<", "light" => ">" }.each do |scheme, side|
      browser.prefer(scheme)
      assert browser.await(<<~JS)
        const [red, , , alpha] = document.querySelector("canvas").getContext("2d").getImageData(200, 8, 1, 1).data;
        return alpha > 0 && red #{side} 128;
      JS
    end
  end

  def assert_snapshot
    browser.click("#home")
    browser.click(".process a")
    assert_match(/2 threads/, browser.text("#threads-title"))
    assert_equal ["main", HOSTILE_AS_TEXT], browser.texts(".thread b").map { _1.delete("\uFFFF") }
    assert_includes browser.text(".thread:last-child li"), "Kernel#sleep"
    assert_equal 1, browser.texts("script").size
  end
end
