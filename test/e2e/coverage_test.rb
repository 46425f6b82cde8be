require "zlib"
require_relative "helper"
require_relative "support/covering"
require_relative "support/history_files"
require_relative "support/rails_app"
require_relative "support/storefront"

# Coverage across workers, restarts, deploys and hosts.
class CoverageUnionTest < EndToEndTest
  include Covering
  include Storefront

  def test_the_command_joins_workers_and_hosts
    master = start_master
    run_in(master, release("a", %w[one two three]), "Shop.new.one")
    run_in(master, "+", "Shop.new.two")
    here = finish!(RBLOUPE, "coverage", "--json", "--pid", master.pid).stdout
    assert_equal({ "Shop#one" => true, "Shop#two" => true, "Shop#three" => false }, signs_of(JSON.parse(here)))
    assert_match(%r{^ +3 +2 +66% +1 +0  .*/a/shop.rb$.*^No call seen:\n  \S+/shop.rb:4  Shop#three\n\z}m, finish!(RBLOUPE, "coverage", "-p", master.pid).stdout)
    assert_lcov master

    run_in(master, release("b", %w[four three two one]), "Shop.new.three")
    File.write(scratch("here.json"), here)
    File.write(scratch("there.json"), "\uFEFF#{JSON.pretty_generate(coverage_of("-p", master.pid))}".gsub("\n", "\r\n").encode("UTF-16LE"))
    assert_equal({ "Shop#four" => false, "Shop#three" => true, "Shop#two" => true, "Shop#one" => true }, signs_of(coverage_of("here.json", "there.json")))
    assert_equal ["here.json: only processes", "there.json: only processes", "a file that"], coverage_of("here.json", "there.json")["notes"].map { _1[/\S+ \S+ \S+/] }
    File.write(scratch("cut.json"), here[0..-9])
    assert_match(/cannot read cut.json: it is not JSON/, finish(RBLOUPE, "coverage", "here.json", "cut.json").tap { assert_exit 1, _1 }.stderr)
  end

  def test_the_union_outlives_the_app_a_deploy_and_the_daemon
    flags = HistoryFiles.new(scratch("history")).flags
    daemon = serve(master = start_master, flags: flags)
    daemon.await(run_in(master, release("a", %w[one two three deleted]), "Shop.new.one"))
    since = union(daemon)["since"]
    # This worker is never read.
    daemon.await(run_in(master, scratch("a"), "sleep 0.1; Shop.new.two(0.1)"))
    run_in(master, "", "")
    daemon.child.tap { _1.signal("TERM") }.wait
    sleep 1 # Times of reading are whole seconds.

    daemon = serve(master = start_master, flags: flags)
    daemon.await(worker = run_in(master, release("b", %w[added three two one]), "Shop.new.three"))
    after = union(daemon, "service=shop")
    assert_equal({ "Shop#added" => false, "Shop#three" => true, "Shop#two" => true, "Shop#one" => true }, signs_of(after))
    assert_equal [since, scratch("b/shop.rb"), 5], [after["since"], *after["methods"].last.values_at("file", "line")]
    assert_equal ["Shop#three"], signs_of(union(daemon, "pid=#{worker}")).select { _2 }.keys
    assert_equal %w[400 400 422], %w[format=xml last=1h service=other].map { daemon.get("/coverage?#{_1}").code }
    assert_page daemon
  end

  def test_workers_that_come_and_go_unread_are_owned_up_to
    daemon = serve(master = start_master, flags: HistoryFiles.new(scratch("history")).flags)
    daemon.await(run_in(master, release("a", %w[one two]), "Shop.new.one(0.1)"))
    run_in(master, "", "")
    # Samples arrive with their window.
    Patience.wait_for("a note of unread time") { union(daemon)["notes"].grep(/came after their last readings/).any? }
  end

  def test_a_union_that_outgrows_its_room_leaves_no_older_one_behind
    daemon = serve(master = start_master, flags: [*HistoryFiles.new(scratch("history")).flags, "--max-disk", "64KiB"])
    kept = [%w[one], Array.new(5000) { "m#{Random.new(_1).rand(1 << 60)}" }].map do |methods|
      daemon.await(run_in(master, release("a", methods), "nil"))
      assert_operator union(daemon)["methods"].size, :>=, methods.size
      Zlib.gunzip(File.binread(scratch("history/v2/coverage.jsonl.gz"))).lines.size
    end
    assert_equal [1, 0], kept
  end

  def test_rails_and_its_gems_against_rubys_own_account
    RailsApp.obstacle(self)&.then { skip _1 }
    run = ->(*more) { start(RbConfig.ruby, fixture("coverage.rb"), fixture("coverage/rails.rb"), *more) }
    truth = truth_of(run.call("oracle").next_report)
    File.delete(scratch("blog.sqlite3")) # Both runs must create it.
    found = outcomes(truth, coverage_of("--gems", "--pid", run.call.next_report))
    ran, others = [true, false].map { |happened| found.sum { |(truly, _), names| truly == happened ? names.size : 0 } }

    note found.transform_values(&:size).to_s
    assert_operator ran, :>, 2000
    assert_operator found[[true, false]].size, :<=, 0.005 * ran, found[[true, false]].to_s
    assert_operator found[[false, true]].size, :<=, 0.01 * others, found[[false, true]].to_s
  end

  private

  def start_master = start_target("coverage/master.rb", env: { "RBLOUPE_SERVICE" => "shop" })
  def run_in(master, release, code) = master.tap { _1.tell("#{release} #{code}") }.next_report
  def union(daemon, query = "") = JSON.parse(daemon.get("/coverage?#{query}").tap(&:value).body)

  def release(name, methods)
    FileUtils.mkdir_p(scratch(name))
    body = "stop = Process.times.utime + seconds; nil while Process.times.utime < stop"
    File.write(scratch("#{name}/shop.rb"), ["class Shop", *methods.map { "def #{_1}(seconds = 0); #{body} end" }, "end"].join("\n"))
    scratch(name)
  end

  def assert_lcov(master)
    File.write(scratch("lcov.info"), finish!(RBLOUPE, "coverage", "--lcov", "-p", master.pid).stdout)
    genhtml = finish!("genhtml", "--output-directory", "html", "lcov.info")

    assert_match(/lines.*2 of 3 lines.*functions.*2 of 3 functions/m, genhtml.stdout)
    assert_empty genhtml.stderr
  end

  def assert_page(daemon)
    browser.visit(daemon.url("/#view=coverage"))

    assert_match(/\A3 of 4 methods ran since/, browser.text("#coverage-title"))
    assert_equal ["2 Shop#added no call seen"], browser.texts("#coverage-files li")
    browser.type("#coverage-search", "nothing")
    assert_empty browser.texts("#coverage-files summary")
    assert_empty browser.errors
  end
end
