require_relative "helper"
require_relative "support/firefox_profile"
require_relative "support/go_pprof"
require_relative "support/reports"

class ReportTest < EndToEndTest
  include GoPprof
  include Reports

  RBSPY, GO_CPU, GO_HEAP = %w[rbspy go-cpu go-heap].map { |name| "#{ROOT}/test/fixtures/foreign/#{name}.pb.gz" }
  NOBODY = 65_534

  # By the number of rounds, a profile of as many exceptions.
  def self.recordings = @recordings ||= {}

  def test_files_are_merged
    [[two, five], ["--input", two, five], ["-i", two, "-i", five]].each do |arguments|
      assert_match(/\Aexceptions: 7 exceptions/, report(*arguments))
    end
  end

  def test_plain_files_and_standard_input_are_read
    File.binwrite(scratch("plain"), Zlib.gunzip(File.binread(two)))
    expected = report(two)
    assert_equal expected, report("plain")
    assert_equal expected, report("--input", "-", in: two)
    assert_equal expected, report(in: scratch("plain"))
  end

  def test_labels_filter
    first, second = [two, five].map { |path| "pid=#{Pprof.read(path).samples.pids.first}" }
    { [first] => 2, [first, second] => 7, [second, "class=RuntimeError"] => 5, [second, "class=IOError"] => 0 }
      .each { |labels, count| assert_match(/: #{count} exc/, report(two, five, *labels.map { "--label=#{_1}" })) }
    assert_includes finish!(RBLOUPE, "report", two, "--label", "pod=x").stderr, "no sample matches pod=x; none has any pod"
    assert_includes finish!(RBLOUPE, "report", two, "--label", "class=X").stderr, "the values of class are: RuntimeError"
    assert_exit 2, finish(RBLOUPE, "report", two, "--label", "pod")
  end

  def test_a_comparison_has_both_sides_in_every_format
    compared = ->(format) { report(five, "--base", two, "--format", format) }
    %w[summary summary-by-line calltree].each do |format|
      assert_match(/^ +\+3 +2 +5 +\+3 +2 +5 +Object#everything/, compared[format])
    end
    assert_match(/^ +-3 +5 +2 +-3 +5 +2  \(app\)$/, report(two, "--base", five, "-o", "summary-by-gem"))
    assert_match(/\A\S.* 2 5\n\z/, compared["collapsed"])
    assert_includes compared["callgrind"], "summary: 5 2\n"
    assert_equal [[false, 5], [true, 2]],
                 speedscope_threads(compared["speedscope"]).map { |name, samples| [name.start_with?("base: "), samples.sum(&:last)] }
    assert_equal({ "main" => 5, "base: main" => 2 },
                 FirefoxProfile.new(compared["firefox"]).threads.to_h { |thread| [thread.name, thread.samples.sum(&:weight)] })
  end

  def test_a_comparison_is_read_back
    report(five, "--base", two, "--file", "change.pprof")
    assert_equal report(five, "--base", two), report("change.pprof")
    assert_refused "change.pprof", "a comparison itself", five, "--base"
  end

  def test_comparisons_pass_to_and_from_go_tool_pprof
    need_go_pprof
    report(five, "--base", two, "--file", "ours.pprof")
    assert_includes go_pprof("-top", "ours.pprof").stdout, "accounting for 3, 150.00% of 2 total"
    assert_exit 0, go_pprof("-proto", "-output=theirs.pprof", "-diff_base", two, five)
    assert_equal table(report("ours.pprof")), table(report("theirs.pprof"))
  end

  def test_rbspys_file
    assert_match(/\Awall: 2.11 s in 210 samples$/, report(RBSPY))
    assert_match(/^ +495.9 ms +23.5% +941.5 ms +44.6%  block in total +-e$/, report(RBSPY))
    assert_match(/^Thread \d+ of pid \d+: 2.11 s$/, report(RBSPY, "--by-thread"))
    assert_match(/2.11 s 100.0%  \(app\)$/, report(RBSPY, "-o", "summary-by-gem"))
  end

  def test_gos_files
    assert_match(/\Acpu: 300.0 ms in 30 samples.* main\.burn /m, report(GO_CPU))
    assert_match(/\Ainuse_space: 64.0 MiB in 8 objects.* 64.0 MiB 100.0%  main\.hoard /m, report(GO_HEAP))
    [RBSPY, GO_CPU, GO_HEAP].each do |path|
      FORMATS.each { |format| report(path, "--file", format, "--format", format) }
      assert_equal report(path), report("pprof")
      FirefoxProfile.new(File.read(scratch("firefox")))
    end
  end

  def test_types_are_not_mixed
    assert_refused GO_HEAP, "it measures inuse_space", GO_CPU
    assert_exit 1, finish(RBLOUPE, "report", GO_CPU, "--type", "wall")
  end

  def test_different_rates_get_a_note
    ours = scratch("ours.pb.gz")
    record_rounds(1, "cpu", "--rate", 1000, "--file", ours)
    assert_match(/^Note: .*different rates/, report(GO_CPU, ours))
    assert_includes finish!(RBLOUPE, "report", GO_CPU, "--base", ours, "-o", "collapsed").stderr, "different rates"
  end

  def test_bad_files_are_named_with_the_cause
    whole = File.binread(two)
    { "empty" => ["", "it is empty"],
      "cut.gz" => [whole[0..-20], "it is cut short"],
      "damaged.gz" => [whole[0..-9] + ("\0" * 8), "it is damaged"],
      "stacks.folded" => ["a;b 1\n", "collapsed stacks have no unit"],
      "picture.png" => ["\x89PNG\r\n\x1a\n".b * 9, "it is not a pprof file"],
      "bomb.gz" => [Zlib.gzip("\x32\x01a" * 2**20) * 86, "it is too large"] }.each do |name, (content, cause)|
      File.binwrite(scratch(name), content)
      assert_refused name, cause, two
    end
    File.open(scratch("huge"), "w") { |file| file.truncate(257 * 2**20) }
    assert_refused "huge", "it is too large"
    assert_refused "absent", "No such file"
    assert_refused ".", "Is a directory"
    assert_includes finish(RBLOUPE, "report", in: scratch("cut.gz")).stderr, "standard input: it is cut short"
    assert_includes finish(RBLOUPE, "report", NASTY).stderr, NASTY_AS_TEXT
  end

  # What is left is valid protobuf.
  def test_a_plain_file_that_lacks_its_last_strings_is_refused
    plain = Zlib.gunzip(File.binread(two))
    %w[Object#everything RuntimeError].each do |text|
      File.binwrite(scratch("cut"), plain[0, plain.index(text) - 2])
      assert_refused "cut", "cut short"
    end
  end

  def test_a_failed_write_keeps_the_old_file
    FileUtils.mkdir(scratch("out"))
    File.write(scratch("out/old.svg"), "precious")
    [finish(RBLOUPE, "report", two, "-f", "out/old.svg", rlimit_fsize: 1024),
     finish(RBLOUPE, "report", "absent", "-f", "out/old.svg")].each { |failed| assert_exit 1, failed }
    assert_equal ["old.svg"], Dir.children(scratch("out"))
    assert_equal "precious", File.read(scratch("out/old.svg"))
  end

  def test_rbspys_flags_write_no_file_named_after_a_format
    %w[flamegraph collapsed callgrind speedscope pprof summary summary_by_line Flamegraph].each do |name|
      format = name.downcase.tr("_", "-")
      tries = { ["report", "-f", name, "-i", GO_CPU] => "`-o #{format}`",
                ["report", "-f", name, "-i", GO_CPU, "-o", "out.svg"] => "`-o #{format} -f out.svg`" }
      tries[["record", "-f", name, "--", "true"]] = "`-o #{format}`" unless name == "pprof"
      tries.each do |arguments, cure|
        child = finish(RBLOUPE, *arguments)
        assert_exit 2, child
        assert_includes child.stderr, cure
        refute_path_exists scratch(name)
      end
    end
    report(GO_CPU, "-f", "./flamegraph")
    assert_equal report(GO_CPU), File.read(scratch("flamegraph"))
  end

  def test_a_file_may_be_its_own_input
    report(two, five, "--file", two)
    assert_match(/: 7 exceptions/, report(two))
  end

  def test_a_reader_may_leave
    reader, writer = IO.pipe
    reader.close
    assert_empty finish!(RBLOUPE, "report", two, out: writer).stderr
  ensure
    writer.close
  end

  def test_it_needs_no_privilege
    FileUtils.cp([RBLOUPE, GO_CPU], scratch)
    FileUtils.chown_R(NOBODY, NOBODY, scratch)
    finish!("./#{File.basename(RBLOUPE)}", "report", File.basename(GO_CPU), "-f", "out.txt", uid: NOBODY, gid: NOBODY)
    assert_equal report(GO_CPU), File.read(scratch("out.txt"))
  end

  private

  def two = raising(2)
  def five = raising(5)
  def table(text) = text.lines.drop_while { |line| line != "\n" }

  def raising(count)
    scratch("#{count}.pprof").tap do |path|
      next if File.exist?(path)

      File.binwrite(path, self.class.recordings[count] ||= begin
        record_rounds(count, "exceptions", "-f", path)
        File.binread(path)
      end)
    end
  end

  def assert_refused(name, cause, *before)
    child = finish(RBLOUPE, "report", *before, name)
    assert_exit 1, child
    assert_match(/\Arbloupe: cannot read #{Regexp.escape(name)}: .*#{cause}.*\n\z/, child.stderr)
    assert_empty child.stdout
  end
end
