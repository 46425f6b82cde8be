require_relative "helper"
require_relative "support/firefox_profile"
require_relative "support/foreign_pprof"
require_relative "support/reports"

# Which values of a profile are shown, and with what sign.
class ColumnsTest < EndToEndTest
  include Reports

  MIB = 2**20

  def test_times_without_counts_keep_their_weights
    path = foreign(%w[cpu/nanoseconds], "heavy" => [2_700_000_000], "light" => [300_000_000])
    report(path, "-f", "again.pprof")
    [path, "again.pprof"].each do |input|
      assert_equal "main;heavy 2700000\nmain;light 300000\n", report(input, "-o", "collapsed")
    end
  end

  def test_a_column_is_chosen_by_name_or_by_type
    path = foreign(%w[samples/count cpu/microseconds wall-time/milliseconds lock_time/nanoseconds],
                   "heavy" => [9, 900, 2, 0], "light" => [1, 100, 8, 0])
    { %w[-t cpu] => [9, 1], %w[--column CPU] => [9, 1], %w[-t wall] => [2000, 8000], %w[--column wall-time] => [2000, 8000],
      %w[-t cpu --column samples] => [9, 1] }.each do |flags, (heavy, light)|
      assert_equal "main;heavy #{heavy}\nmain;light #{light}\n", report(path, *flags, "-o", "collapsed"), flags
    end
    assert_match(/against 1.0 ms in the base/, report(path, "--base", path, "-t", "cpu"))
    assert_match(/^Note: .*only zeros for lock_time.*samples, cpu, wall-time/, report(path))
    [%w[--column heap], %w[-t gc], %w[-t cpu --column wall-time]].each do |flags|
      child = finish(RBLOUPE, "report", path, *flags)
      assert_exit 1, child
      assert_includes child.stderr, "its columns are: samples, cpu, wall-time, lock_time"
    end
  end

  def test_record_shows_counts_in_place_of_times
    %w[collapsed speedscope].each do |format|
      pauses = record_rounds(3, "gc", "--column", "pauses", "-o", format, "-f", "out").stderr[/wrote (\d+) pauses/, 1].to_i
      text = File.read(scratch("out"))
      weights = format == "collapsed" ? text.scan(/\d+$/).map(&:to_i) : speedscope_threads(text).values.flatten(1).map(&:last)
      assert_operator pauses, :>=, 3
      assert_equal pauses, weights.sum
    end
    refused = finish(RBLOUPE, "record", "--column", "wall", "--", "true")
    assert_exit 2, refused
    assert_includes refused.stderr, "the choices are: samples, cpu"
  end

  def test_no_format_shows_a_decrease_as_growth
    path = foreign(%w[inuse_space/bytes], "grows" => [9 * MIB], "shrinks" => [-4 * MIB])
    assert_equal({ "all threads" => [[%w[main grows], 9 * MIB]], "decrease: all threads" => [[%w[main shrinks], 4 * MIB]] },
                 speedscope_threads(report(path, "-o", "speedscope")))
    assert_equal [9 * MIB, -4 * MIB], FirefoxProfile.new(report(path, "-o", "firefox")).threads.first.samples.map(&:weight)
    assert_equal "main;grows #{9 * MIB}\nmain;shrinks #{-4 * MIB}\n", report(path, "-o", "collapsed")
    assert_includes report(path, "-o", "callgrind"), "events: inuse_space_bytes decrease\nsummary: #{9 * MIB} #{4 * MIB}\n"
    assert_match(/^Thread all threads: 5.0 MiB$/, report(path, "--by-thread"))
    %w[summary summary-by-line calltree].each { |format| assert_match(/^ +-4.0 MiB +-80.0% .* shrinks$/, report(path, "-o", format)) }
    %w[speedscope collapsed callgrind flamegraph page].each do |format|
      child = finish!(RBLOUPE, "report", path, "-o", format)
      assert_includes child.stdout + child.stderr, "negative amounts", format
    end
  end

  def test_a_decrease_in_the_base_stays_in_the_base
    path = foreign(%w[delay/nanoseconds], "shrinks" => [-4_000_000])
    assert_equal "main;shrinks -4000 -4000\n", report(path, "--base", path, "-o", "collapsed")
    assert_match(/^ +-4.0 ms +-100.0% .* shrinks$/, report(path))
  end

  private

  def foreign(columns, values) = scratch("foreign.pb").tap { File.binwrite(_1, ForeignPprof.build(columns, values)) }
end
