require_relative "jemalloc"
require_relative "probing"

# For tests of the types rss and retained.
module Growing
  include Jemalloc
  include Probing

  # A normal variable exceeds this many standard deviations once in a million runs.
  DEVIATIONS = 4.9
  RSS_SAMPLE_BYTES = 32 * 4096

  def self.extension(harness)
    @extension ||= begin
      harness.finish!("gcc", "-O1", "-shared", "-fPIC", "-o", "built.so", harness.fixture("leaking_extension.c"))
      File.binread(harness.scratch("built.so"))
    end
  end

  def start_leaking(env = {})
    File.binwrite(scratch("leaking.so"), Growing.extension(self))
    start_probed("rss", env: { "EXTENSION" => scratch("leaking.so"), "RUBY_ABI_CHECK" => "0", **env })
  end

  # As record_during. Page faults leave no mark in the target, so the log says when they are watched.
  def record_rss(target)
    path = scratch("rss-#{children.size}.pb.gz")
    recorder = start(Harness::RBLOUPE, "record", "--type", "rss", "--pid", target.pid, "--file", path,
                     env: { "RBLOUPE_DEBUG" => "1" })
    recorder.wait_for("page faults to be watched") { recorder.stderr.include?("page faults are watched") }
    ProbeSites.new(target.pid).await_probes(recorder, patched: false)
    value = yield
    recorder.signal("INT")
    assert_exit 0, recorder
    [Pprof.read(path), value]
  end

  def bytes(samples) = samples.sum { |sample| sample.values.last }
  def made_by(samples, name) = samples.through("Object##{name}")

  # Of a sum of samples that each stand for `each`, and are no more erratic than independent ones.
  def sampling_error(amount, each) = DEVIATIONS * Math.sqrt(amount * each)

  def assert_resident(expected, samples, name)
    assert_operator expected, :>, sampling_error(expected, RSS_SAMPLE_BYTES), "#{name} grew too little to tell"
    assert_in_delta expected, bytes(made_by(samples, name)), sampling_error(expected, RSS_SAMPLE_BYTES), "#{name} in #{samples}"
  end
end
