require "cgi"
require_relative "helper"
require_relative "support/firefox_profile"
require_relative "support/go_pprof"
require_relative "support/reports"

class FormatsTest < EndToEndTest
  include GoPprof
  include Reports

  TYPES = %w[cpu wall gc alloc exceptions require calls].freeze
  SPEEDSCOPE = ENV.fetch("SPEEDSCOPE") { "#{ENV.fetch("XDG_CACHE_HOME") { "#{Dir.home}/.cache" }}/rbloupe/speedscope" }
  # No name resolves, so nothing leaves this host.
  CHROMIUM = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--enable-unsafe-swiftshader",
              "--disable-dev-shm-usage", "--disable-background-networking", "--no-proxy-server",
              "--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1200,800"].freeze
  ROUND = %w[Shop#rise Shop#tidy Shop#rest].freeze

  def test_report_gives_every_type_one_total_in_every_format
    TYPES.each do |type|
      path = scratch("#{type}.pb.gz")
      record_rounds(5, type, "--rate", 2000, "--file", path)
      profile = Pprof.read(path)
      FORMATS.each do |format|
        report(path, "--format", format, "--file", "out")
        assert_total profile.samples, type, format, File.binread(scratch("out"))
      end
    end
  end

  def test_the_daemon_serves_every_type_in_every_format
    target = start_target("every_type.rb")
    daemon = serve(target, flags: %w[--allow-call-probes --max-overhead 100% --always] + [TYPES.drop(1).join(",")])
    daemon.await(target.pid)
    TYPES.each do |type|
      replies = in_parallel(FORMATS) do |format|
        Patience.wait_for("#{type} as #{format}, with samples") do
          reply = daemon.get("/profile?seconds=0.2&type=#{type}&format=#{format}")
          raise "#{type} as #{format}: #{reply.body}" unless %w[200 429].include?(reply.code)

          reply if reply.code == "200" && total_of(format, reply.body).value.positive?
        end
      end
      FORMATS.zip(replies) do |format, reply|
        assert_match content_type(format), reply["Content-Type"]
        assert_includes plain(format, reply.body), "Object#everything", "#{type} as #{format}" unless format.end_with?("gem")
      end
    end
  end

  def test_record_writes_the_format_of_each_extension
    extensions = %w[.pb.gz .folded .svg .speedscope.json .firefox.json .callgrind .txt .lines.txt .gems.txt .app.txt
                    .calltree.txt]
    FORMATS.zip(extensions, TYPES.cycle).each do |format, extension, type|
      recorder = record_rounds(3, type, "-r", 2000, "-f", "out#{extension}")
      text = File.binread(scratch("out#{extension}"))
      assert_operator total_of(format, text).value, :>, 0, "#{type} as #{format}"
      next unless %w[alloc exceptions calls].include?(type)

      assert_amount recorder.stderr[/wrote (\d+)/, 1].to_i, total_of(format, text), "#{type} as #{format}"
    end
  end

  def test_a_bare_record_writes_a_flame_graph_and_a_pprof_file
    recorder = record_rounds(10, "cpu", "--silent")
    files = Dir.children(scratch).grep(/\Arbloupe-/).sort
    assert_equal %w[.pprof .svg], files.map { |name| File.extname(name) }
    assert_includes recorder.stderr, files.join(" and ")
  end

  def test_an_empty_profile_is_whole_in_every_format
    path = record_hostile("pprof")
    FORMATS.each do |format|
      report(path, "--label", "pid=none", "--format", format, "--file", "out")
      assert_equal 0, total_of(format, File.binread(scratch("out"))).value, format
    end
  end

  def test_speedscope_keeps_threads_and_their_order
    threads = speedscope_threads(File.read(record_hostile("speedscope", seconds: 0.6)))
    assert_equal [NASTY, "main"], threads.keys.map { |name| name[/\A(.*) \[\d+\] of pid \d+/m, 1] }.sort
    threads.each_value { |samples| assert_in_rounds samples.map(&:first) }
  end

  def test_firefox_keeps_threads_and_marks_pauses_and_states
    threads = FirefoxProfile.new(File.read(record_hostile("firefox", seconds: 0.6))).threads
    assert_equal [NASTY, "main"], threads.map(&:name).sort
    assert_empty threads.map(&:tid) - Dir.children("/proc/#{hostile.pid}/task").map(&:to_i)
    assert_empty ["GC pause", "running", "blocked"] - threads.flat_map(&:markers).map(&:name)
    threads.each do |thread|
      assert_in_rounds thread.samples.map(&:names)
      thread.markers.select { |marker| marker.name == "GC pause" }.each do |pause|
        assert_includes thread.samples.select { _1.time == pause.from }.flat_map(&:names), "(garbage collection)"
      end
    end
  end

  # The viewer draws the time before a sample as busy in the share that is its CPU time, and wholly with none.
  def test_firefox_draws_a_sleep_as_idle
    %w[cpu wall].each do |type|
      finish!(RBLOUPE, "record", "-t", type, "-r", 500, "-f", "out.firefox.json", "--", *ruby_command("half_idle.rb"))
      thread = FirefoxProfile.new(File.read(scratch("out.firefox.json"))).threads.max_by { _1.samples.size }
      steps = thread.samples.each_cons(2).map { |before, after| [after.time - before.time, after.cpu_ms || Float::INFINITY] }
      running = thread.markers.select { |marker| marker.name == "running" }

      assert_operator steps.select { |_, busy| busy.zero? }.sum(&:first), :>=, 490, type
      assert_operator steps.count { |_, busy| busy.positive? }, :>, 0, type
      assert_operator steps.sum(&:last), :<=, running.sum { _1.to - _1.from } + 1e-3 if type == "wall"
      assert_in_delta thread.samples.sum(&:weight), steps.sum(&:last), 1e-3 if type == "cpu"
    end
  end

  def test_tables_tell_threads_blocks_and_lines_apart
    path = record_hostile("pprof")
    threads = report(path, "--by-thread").split(/^Thread /).drop(1)
    assert_equal [NASTY_AS_TEXT, "main"], threads.map { |table| table[/\A(.*) of pid/, 1] }.sort
    assert_equal 2, table_rows(report(path)).count { |row| row.text.start_with?("block in <main> ") }
    line = File.readlines(fixture("hostile_names.rb")).index { |text| text.include?("sleep 0") } + 1
    assert_match(/Kernel#sleep +\S+hostile_names.rb:#{line}$/, report(path, "-o", "summary-by-line"))
  end

  def test_files_that_end_alike_are_kept_apart
    finish!(RBLOUPE, "record", "-p", start_target("namesakes.rb").pid, "-r", 2000, "-d", 0.4, "-f", "out.pprof")
    samples = Pprof.read(scratch("out.pprof")).samples
    files = %w[blog shop].map { |app| "/app/#{app}/tasks/run.rb" }
    files.product(%w[summary summary-by-line calltree]) do |file, format|
      rows = table_rows(report("out.pprof", "-o", format)).select { |row| row.text.include?(file) }
      assert_amount weight(samples.where { _1.frames.last.file == file }), rows.sum(Amount.new(0, 0), &:own), format
    end
    %w[flamegraph speedscope firefox callgrind page].each do |format|
      assert_equal files, report("out.pprof", "-o", format).scan(%r{/app/\w+/tasks/run.rb}).uniq.sort, format
    end
    # KCachegrind knows a function by its number.
    callgrind = report("out.pprof", "-o", "callgrind")
    assert_equal 2, callgrind.scan(%r{tasks/run.rb\nc?fn=(\(\d+\))}).uniq.size
  end

  def test_hostile_names_stay_text
    path = record_hostile("pprof")
    (FORMATS - ["pprof"]).each { |format| refute_match CONTROL, report(path, "-o", format), format }
    %w[summary summary-by-line calltree callgrind].each do |format|
      assert_includes report(path, "-o", format), "Shop##{NASTY_AS_TEXT}", format
    end
    refute_includes report(path, "-o", "flamegraph"), "Shop#<script>"
    assert_includes speedscope_threads(report(path, "-o", "speedscope")).values.flatten, "Shop##{NASTY}"

    daemon = serve(hostile)
    daemon.await(hostile.pid)
    replies = in_parallel(%w[summary&by_thread=1 collapsed callgrind]) { daemon.get("/profile?seconds=0.2&type=wall&format=#{_1}") }
    assert_includes replies.first.body, "Thread #{NASTY_AS_TEXT}"
    replies.each { |reply| refute_match CONTROL, reply.body.force_encoding("UTF-8") + reply.to_hash.values.join }
  end

  def test_go_tool_pprof_reads_what_report_writes
    need_go_pprof
    path = record_hostile("pprof")
    report(path, path, "--file", "twice.pb.gz")
    assert_includes go_pprof("-top", "-unit=ns", "twice.pb.gz").stdout, "of #{2 * weight(Pprof.read(path).samples)}ns total"
  end

  def test_callgrind_annotate_finds_our_totals
    skip "valgrind's callgrind_annotate is not on the PATH" unless which("callgrind_annotate")
    path = record_hostile("pprof")
    samples = Pprof.read(path).samples
    report(path, "--file", "out.callgrind")
    reader = finish!("callgrind_annotate", "--inclusive=yes", "--threshold=100", "--auto=no", "out.callgrind")
    costs = reader.stdout.scan(/^ *([\d,]+) \(.*?%\)  (.*)$/).to_h { |cost, name| [name.sub(/.*\.rb:/, ""), cost.delete(",").to_i] }

    assert_empty reader.stderr
    assert_equal weight(samples), costs["PROGRAM TOTALS"]
    assert_equal weight(samples.through("Shop#rest")), costs["Shop#rest"]
    assert_equal weight(samples.through("Shop##{NASTY}")), costs["Shop##{NASTY_AS_TEXT}"]
  end

  def test_speedscope_opens_its_format
    skip "speedscope is not in #{SPEEDSCOPE}: run `make speedscope`" unless File.exist?("#{SPEEDSCOPE}/index.html")
    skip "chromium is not on the PATH" unless which("chromium")
    text = File.read(record_hostile("speedscope"))
    hostile.kill
    # As speedscope's own command hands it a file.
    File.write(scratch("load.js"), "speedscope.loadFileFromBase64('a.json', '#{[text].pack("m0")}')")
    page = finish!(*CHROMIUM, "--user-data-dir=#{scratch("chromium")}", "--virtual-time-budget=5000", "--dump-dom",
                   "file://#{SPEEDSCOPE}/index.html#localProfilePath=#{scratch("load.js")}&view=sandwich",
                   env: { "HOME" => scratch, "TMPDIR" => scratch }).stdout
    cells = page.scan(%r{<td\b[^>]*>(.*?)</td>}m).map { |(cell)| CGI.unescapeHTML(cell.gsub(/<[^>]*>/, "")) }

    assert_match(/<title>wall: .* - speedscope</, page)
    assert_empty ["Shop#rest", "Shop##{NASTY}"] - cells
    speedscope_threads(text).each do |name, samples|
      assert_amount samples.sum(&:last), Amount.parse(cells[cells.index(name) + 1].sub(/m?s/, ' \0'))
    end
  end

  private

  def hostile = @hostile ||= start_target("hostile_names.rb")
  def weight(samples) = samples.sum { |sample| sample.values.last }
  def plain(format, body) = format == "pprof" ? Zlib.gunzip(body) : body

  def record_hostile(format, seconds: 0.3)
    finish!(RBLOUPE, "record", "-p", hostile.pid, "-t", "wall", "-r", 2000, "-d", seconds, "-o", format, "-f", format)
    scratch(format)
  end

  def content_type(format)
    { "pprof" => /octet-stream/, "flamegraph" => %r{image/svg}, "speedscope" => /json/, "firefox" => /json/ }
      .fetch(format, %r{text/plain; charset=utf-8})
  end

  def total_of(format, body)
    text = body.dup.force_encoding("UTF-8")
    case format
    when "pprof" then Amount.new(weight(Pprof.new(body).samples), 0)
    when "collapsed" then Amount.new(text.lines.sum { |line| Integer(line[/ (\d+)$/, 1]) }, 0)
    when "flamegraph" then Amount.parse(text[/\b(?:#{TYPES.join("|")}): (#{AMOUNT})/o, 1])
    when "speedscope" then Amount.new(speedscope_threads(text).values.flatten(1).sum(&:last), 0)
    when "firefox" then Amount.new(FirefoxProfile.new(text).total, 0.5)
    when "callgrind" then Amount.new(text.gsub(/^calls=.*\n.*\n/, "").scan(/^\d+ (\d+)$/).sum { |(cost)| cost.to_i }, 0)
    else table_rows(text).map(&:own).sum(Amount.new(0, 0)) { |own| text.include?("estimated") ? as_rounded(own) : own }
    end
  end

  # An estimate's last zeros may stand for any digits.
  def as_rounded(amount) = Amount.new(amount.value, [amount.error, (10**amount.value.to_i.to_s[/(?<=.)0*\z/].size) / 2].max)

  def assert_total(samples, type, format, body)
    expected = weight(samples)
    total = total_of(format, body)
    assert_operator expected, :>, 0, type
    if format == "collapsed" && %w[gc require].include?(type)
      total = Amount.new(total.value * 1000, body.lines.size * 1000)
    elsif format == "collapsed"
      expected = samples.total
    end
    assert_amount expected, total, "#{type} as #{format}"
  end

  # The fixture's steps come round again and again, where a sum would have each once. Only `tidy` is
  # short enough to be missed, so it is what shows the direction.
  def assert_in_rounds(stacks)
    steps = stacks.filter_map { |names| (names & ROUND).first }.chunk(&:itself).map(&:first)
    assert_operator steps.count("Shop#rest"), :>=, 2, steps
    # A daemon that is kept from its CPU for 20 ms misses a step.
    skipped, onward = %w[Shop#tidy Shop#rise].map { |following| steps.each_cons(2).count(["Shop#rest", following]) }
    assert_operator skipped, :<=, [onward, 2].min, steps
  end
end
