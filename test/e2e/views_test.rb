require_relative "helper"
require_relative "support/reports"
require_relative "support/terminal"

# What reports show of a profile, and in which order.
class ViewsTest < EndToEndTest
  include Reports
  include Terminal::Starter

  def test_a_deploy_with_less_traffic_is_compared_per_request
    before = record_release("before", [0.001])
    after = record_release("after", [0.03, "audited"])
    text = report(after, "--base", before)

    assert_match(/^Compared per request: .*: \+\d+%/, text)
    assert_match(/ Audit\.stamp /, text.lines.grep(/\.r[ub]:\d+$/).first(3).join, text)
    assert_match(/^Compared per second: .*: -\d+%/, report(after, "--base", before, "--per", "Second"))
    assert_match(/^Compared by share: .*: [-+]0\.0%/, report(after, "--base", before, "--per", "share"))
    assert_equal [3, 0, 0], [[after, before, "0%"], [before, after, 0], [after, before, "500 %"]].map { gate(*_1) }

    report(after, "--base", before, "-f", "both.pprof")
    assert_equal text[/^Compared.*?%/], report("both.pprof")[/^Compared.*?%/]
    assert_match(/^Compared per second/, report(after, "--base", before, "--label", "endpoint=rack"))
    assert_refused 1, "has no count of requests", after, "--base", before, "--label", "endpoint=rack", "--per", "request"
  end

  def test_a_steady_service_is_the_same_over_any_time_but_a_command_is_not
    target = start_target("busy.rb")
    short, long = [0.3, 0.9].map { |seconds| record_to("window-#{seconds}", "--pid", target.pid, "-d", seconds) }
    now, base = [short, long].map { |path| Pprof.read(path).then { _1.samples.seconds / _1.duration_nanos } }
    assert_in_delta 100 * ((now / base) - 1), report(short, "--base", long)[/^Compared per second: .*?: (\S+)%/, 1].to_f, 1

    one, two = [0.1, 0.3].map { |seconds| record_to("run-#{seconds}", "--", *RUBY, "--disable-gems", "-r", fixture("spin"), "-e", "spin #{seconds}") }
    assert_operator report(two, "--base", one)[/^Compared per run: .*?: (\S+)%/, 1].to_f, :>, 100
    assert_match(/^Compared per run: .*: \+0\.0%.*^No change stands out/m, report(one, one, one, "--base", one))
  end

  def test_the_summary_leads_to_the_apps_line_and_fits_a_terminal
    path = record_release("cpu", [0])
    text = report(path)

    assert_match(/^Hottest lines of your app.*\n.*release\.ru:#{@hot_line} +App#call\n/, text)
    assert_match(/^By endpoint\n.*%  rack$/, text)
    assert_match(/\AApp#call +\S*release\.ru:#{@hot_line}\z/, table_rows(report(path, "-o", "app-lines")).first.text)
    assert_operator table_rows(report(path, "-o", "calltree", "--limit", 12)).size, :<=, 12
    %w[summary summary-by-line calltree].product([40, 70]) { |format, columns| assert_fits path, format, columns }
    assert_tables path
  end

  def test_wall_time_shows_waits_for_the_gvl_and_leaves_out_idle_threads
    path = record_release("wall", [0, "hogged"], "--type", "wall")
    samples = Pprof.read(path).samples
    text = report(path)

    assert_equal ["(waiting for GVL)"], samples.labelled("state", "gvl-wait").map { _1.frames.last.name }.uniq
    assert_amount 1e9 * samples.labelled("state", "gvl-wait").seconds, table_rows(text).find { _1.text == "(waiting for GVL)" }.own
    assert_match(/^By state\n(.*\n)*.*%  gvl-wait$/, text)
    assert_amount 1e9 * samples.labelled("thread", "pool").labelled("state", "blocked").seconds,
                  Amount.parse(text[/^Note: (.*) of threads that only waited for work/, 1])
    assert_equal [false, false, true, true],
                 [text, *[%w[-o flamegraph], %w[--idle], %w[-o collapsed]].map { report(path, *_1) }].map { _1.include?("Queue#pop") }
  end

  def test_the_daemon_takes_the_same_views_of_a_kept_profile
    daemon = serve(target = start_target("release.ru", 0))
    daemon.await(target.pid)
    id = daemon.get("/profile?seconds=0.3&keep=1")["Rbloupe-Profile-Id"]
    File.binwrite(scratch("kept.pprof"), daemon.get("/profile?id=#{id}").body)

    { "by=endpoint" => %w[--by endpoint], "format=calltree&hide_gems=1&focus=App%23" => %w[-o calltree --hide-gems --focus App#],
      "limit=2&sort=total" => %w[--limit 2 --sort total] }.each do |query, flags|
      assert_equal report("kept.pprof", *flags), daemon.get("/profile?id=#{id}&#{query}").body.force_encoding("UTF-8")
    end
    assert_equal %w[400 400 400 400 422], ["focus=(", "per=request", "limit=-1", "format=pprof&by=pid", "id=#{id}&by=nothing"].map { daemon.get("/profile?#{_1}").code }
  end

  def test_collapsed_stacks_are_read_however_they_were_saved
    clean = "main;Cart#sum - /app/cart.rb:12 3\nmain;héllo wörld 1\n"
    copies = [clean.gsub("\n", "\r\n"), "\uFEFF#{clean}", "\uFEFF#{clean}".encode("UTF-16LE"), "\n#{clean.chomp}", clean.gsub(/ (\d)$/, "\t\\1.0 ")]
    expected, *others = [clean, *copies].map { |text| File.binwrite(scratch("in.folded"), text) && report("in.folded", "-o", "summary-by-line") }

    assert_match(%r{^ +3  75.0% .*Cart#sum +/app/cart.rb:12$}, expected)
    assert_equal [expected], others.uniq
    File.write(scratch("both.folded"), both = "main;a 1 4\nmain;b 2 0\n")
    assert_equal both, report("both.folded", "-o", "collapsed")
    File.write(scratch("bad.folded"), "main;a 1\nmain;b\n")
    assert_refused 1, "line 2 does not end in a number", "bad.folded"
  end

  def test_collapsed_stacks_keep_their_fractions_and_sides_and_not_their_comments
    File.write(scratch("small.folded"), "# taken in 2026\n#{"main;a 0.25\n" * 8}#<Class:A>#b 1E1\n")
    assert_equal ["#<Class:A>#b 10\n", "main;a 2\n"], report("small.folded", "-o", "collapsed").lines.sort
    File.write(scratch("new.folded"), "main;a 0 900\n")
    assert_equal 3, finish(RBLOUPE, "report", "new.folded", "--fail-above", 5).status.exitstatus
  end

  def test_a_comparisons_calltree_leads_to_a_change_beside_larger_calls
    File.write(scratch("both.folded"), "#{(1..40).map { "main;steady#{_1} 5000 5001\n" }.join}main;audit;stamp 0 300\n")

    assert_equal %w[main audit stamp], report("both.folded", "-o", "calltree", "--limit", 10).scan(/ (main|audit|stamp|steady)\d*$/).flatten
  end

  private

  def record_to(name, *flags) = scratch("#{name}.pprof").tap { finish!(RBLOUPE, "record", "--nonblocking", "--rate", 999, "-f", _1, *flags) }
  def gate(now, base, limit) = finish(RBLOUPE, "report", now, "--base", base, "--fail-above", limit).status.exitstatus

  def record_release(name, arguments, *flags)
    target = start(*ruby_command("release.ru", *arguments))
    @hot_line = target.next_report
    record_to(name, "--pid", target.pid, "--duration", 1.5, *flags).tap { target.kill }
  end

  def assert_refused(status, cause, *arguments)
    child = finish(RBLOUPE, "report", *arguments)

    assert_exit status, child
    assert_includes child.stderr, cause
  end

  def assert_fits(path, format, columns)
    child, terminal = start_on_terminal("sh", "-c", "stty cols #{columns} rows 24; exec \"$@\"", "sh", RBLOUPE, "report", path, "-o", format)
    assert_exit 0, child
    lines = terminal.text.force_encoding("UTF-8").lines(chomp: true)

    assert_operator lines.size, :<, 24, lines.join("\n")
    assert_operator lines.map(&:size).max, :<=, columns, lines.join("\n")
    assert_match(columns > 40 ? /Have\.render / : /\.render$|\.r[bu]:\d+$/, lines.join("\n"))
  end

  def assert_tables(path)
    samples = Pprof.read(path).samples
    by_total = table_rows(report(path, "--sort", "total", "--limit", 3))
    folded = table_rows(report(path, "--hide-gems", "--focus", "render$"))

    assert_equal 3, by_total.size
    assert_amount 1e9 * samples.seconds, by_total.first.total
    assert_empty folded.map(&:text).grep(/Framework|Kernel#sleep/)
    assert_amount 1e9 * samples.through(/render/).seconds, folded.sum(Amount.new(0, 0), &:own)
    assert_refused 1, "they have: endpoint, jit", path, "--by", "endpont"
    assert_refused 2, "--sort is for summaries", path, "--sort", "total", "-o", "flamegraph"
    assert_refused 2, "needs a --base", path, "--fail-above", 5
  end
end
