require "zlib"
require_relative "helper"
require_relative "support/foreign_pprof"
require_relative "support/memory_limit"
require_relative "support/reports"

# Small files that stand for gigabytes, since they use one long string many times.
class ReportLimitsTest < EndToEndTest
  include MemoryLimit
  include Reports

  LONG = "x" * 100_000
  DEPTH = 4000
  # Every file starts with these, and refers to them by index.
  STRINGS = ["", "samples", "count", "thread", LONG].freeze

  def test_a_long_name_at_every_call
    leaves = (2..13).to_a
    write_file(function(1, 4), *leaves.map { |id| function(id, 3 + id) }, *[1, *leaves].map { |id| location(id) },
               *leaves.map { |id| sample([*[1] * DEPTH, id]) }, strings: leaves.map { |id| "root_#{id}" })

    %w[collapsed flamegraph calltree].each { |format| assert_too_large_for format }
    (FORMATS - %w[collapsed flamegraph calltree] + %w[page]).each do |format|
      assert_operator limited_report("-o", format).tap { |child| assert_exit 0, child }.stdout.bytesize, :<, 2**20
    end
  end

  def test_a_long_name_in_every_thread
    write_file(function(1, 4), location(1), *(1..44_000).map { |id| sample([1], field(1, 3) + field(3, id)) })

    [%w[firefox], %w[summary --by-thread], %w[summary-by-line --by-thread]].each { |how| assert_too_large_for(*how) }
    assert_match(/: 44000 samples/, limited_report.stdout)
  end

  def test_a_long_name_for_every_function
    write_file(*(1..6000).map { |id| function(id, 4) + location(id) + sample([id]) })
    assert_fails(/cannot read input: it is too large: its functions' names and files would take over 512 MiB/, limited_report)
  end

  def test_a_long_label_on_every_sample
    write_file(function(1, 1), location(1), *(1..6000).map { |id| sample([1], field(1, 4) + field(3, id)) })
    assert_fails(/cannot read input: it is too large: its labels would take over 512 MiB/,
                 limited_report("--label", "thread=none", bytes: 768 * MIB))
  end

  def test_output_may_be_larger_than_memory
    write_file(function(1, 4), location(1), sample([1] * DEPTH))
    IO.pipe do |reader, writer|
      child = start(*memory_limit(128 * MIB).prefix, RBLOUPE, "report", "input", "-o", "collapsed", out: writer)
      writer.close
      assert_equal (DEPTH * (LONG.size + 1)) + "1\n".size, IO.copy_stream(reader, File::NULL)
      assert_exit 0, child
    end
  end

  private

  def field(...) = ForeignPprof.field(...)
  def function(id, name) = field(5, field(1, id) + field(2, name) + field(5, id))
  def location(id) = field(4, field(1, id) + field(4, field(1, id)))

  def sample(locations, *labels)
    field(2, field(1, ForeignPprof.packed(locations)) + field(2, "\1") + labels.map { |label| field(3, label) }.join)
  end

  def write_file(*parts, strings: [])
    type = field(1, field(1, 1) + field(2, 2))
    File.binwrite(scratch("input"), Zlib.gzip([type, *parts, *(STRINGS + strings).map { |text| field(6, text) }].join))
  end

  def limited_report(*flags, bytes: 128 * MIB) = finish(*memory_limit(bytes).prefix, RBLOUPE, "report", "input", *flags)

  def assert_too_large_for(format, *flags)
    [[], %w[-f output]].each do |file|
      assert_fails(/too large for this format: .* over 4 GiB; choose pprof/, limited_report("-o", format, *flags, *file))
    end
    assert_equal ["input"], Dir.children(scratch)
  end

  def assert_fails(cause, child)
    assert_exit 1, child
    assert_match(/\Arbloupe: .*#{cause}.*\n\z/, child.stderr)
    assert_empty child.stdout
  end
end
