require_relative "../helper"
require_relative "../support/backtrace"
require_relative "../support/timing"

# For the programs in fixtures/cases, which keep a ledger of their calls to `work`: by key, the CPU
# seconds used and Ruby's backtrace.
class CaseTest < EndToEndTest
  include Timing

  RATE = 4999
  WORK = "Object#work".freeze

  def case_command(name, *args) = ruby_command("cases/#{name}.rb", *args)
  def ruby_since?(version) = Gem::Version.new(ruby_version) >= Gem::Version.new(version)

  # Returns the samples of a whole run, and its last report. The block may talk to it before that.
  # It lingers until the daemon has caught up, since nothing can be read from a process that is gone.
  def run_case(name, *args, rate: RATE, env: {})
    path = scratch("case.pb.gz")
    recorder = start(RBLOUPE, "record", "--rate", rate, "--format", "pprof", "--file", path,
                     "--", *case_command(name, *args), env: { "LINGER" => "1", **env })
    yield recorder if block_given?
    account = recorder.next_report
    recorder.signal("CONT")
    recorder.wait_for("a drained ring") { Procfs.asleep?(recorder.pid) }
    recorder.tell("end")
    assert_exit 0, recorder
    [Pprof.read(path).samples, account]
  end

  def callers(sample) = sample.frames.take_while { |frame| frame.name != WORK }

  def assert_none(samples, what) = assert_equal(0, samples.total, -> { "#{what}: #{samples}" })

  # The block picks a key's samples. Every sample in `work` must be some key's, in Ruby's shares.
  def assert_ledger(ledger, samples)
    working = samples.through(WORK)
    parts = ledger.keys.to_h { |key| [key, working.where { |sample| yield key, sample }] }
    assert_none Samples.new(working.to_a - parts.values.flat_map(&:to_a)), "stacks that Ruby never had"
    seconds = ledger.values.sum { |entry| entry["seconds"] }
    parts.each { |key, part| assert_share ledger[key]["seconds"] / seconds, part, working, charged: seconds }
    assert_most_sampled seconds, working
  end

  # `names` has each key's whole stack above `work`. Files and lines are Ruby's.
  def assert_stacks(names, ledger, samples)
    assert_equal names.keys.map(&:to_s).sort, ledger.keys.sort
    stacks = names.to_h { |key, list| [key.to_s, frames_of(list, ledger[key.to_s]["backtrace"])] }
    strays = samples.through(WORK).map { |sample| callers(sample) }.uniq - stacks.values
    assert strays.empty?, -> { side_by_side(strays, stacks.values - samples.map { |s| callers(s) }) }
    assert_ledger(ledger, samples) { |key, sample| callers(sample) == stacks[key] }
  end

  private

  # A name in an array is a C method's.
  def frames_of(names, backtrace)
    locations = Backtrace.fold_clauses(backtrace)
    assert_equal locations.size, names.size, -> { "#{names} does not describe #{locations}" }
    names.zip(locations).map do |name, (_, path, line)|
      name.is_a?(Array) ? Frame.new(name.first, "<cfunc>", 0) : Frame.new(name, path, line)
    end
  end

  def side_by_side(strays, unseen)
    [*strays.map { |frames| "rbloupe  #{frames.join(" > ")}" },
     *unseen.map { |frames| "Ruby     #{frames.join(" > ")}" }].join("\n")
  end
end
