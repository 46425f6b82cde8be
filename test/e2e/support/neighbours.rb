require_relative "cpu_log"
require_relative "timing"

# An honest, busy Ruby under the same daemon as a hostile process.
module Neighbours
  include Timing

  RATE = 999 # at which sampling error is about as small as the cost that is looked for
  MAX_COST = 0.05
  METHOD = "Acme::Billing::Invoice#total".freeze

  def watch(other, rate: RATE)
    serve_honest_and(other, rate: rate)
    @daemon.await(other.pid)
    other
  end

  # For others that may never be profiled.
  def serve_honest_and(*others, rate: RATE)
    @rate = rate
    @honest = start_target("busy.rb")
    @daemon = serve(@honest, *others, rate: rate)
    @daemon.await(@honest.pid)
  end

  def honest_samples(query) = @daemon.profile("#{query}&pid=#{@honest.pid}").samples

  def assert_named(samples)
    assert_operator samples.total, :>, 0
    assert_operator samples.through(METHOD).total, :>=, 0.99 * samples.total, samples.to_s
  end

  def assert_unharmed_by(other)
    (alone, cpu, native, wall), log = CpuLog.during(@honest.pid) do
      windows = ["&pid=#{@honest.pid}", "", "&native=1", "&type=wall"].map { |query| Thread.new { fetch_window(query) } }
      assert_includes %w[200 404 422], @daemon.get("/snapshot?pid=#{other.pid}").code
      assert_includes @daemon.get("/snapshot?pid=#{@honest.pid}").body, METHOD
      windows.map(&:value)
    end

    assert_named Pprof.read(alone).samples
    [alone, cpu, native].each { |path| assert_cpu_kept log, path }
    assert_kept Pprof.read(wall).duration_nanos / 1e9, wall, 0
    assert other.running?, other.to_s
  end

  # In one CPU profile of all processes.
  def assert_honest_kept(query = "")
    path, log = CpuLog.during(@honest.pid) { fetch_window(query) }
    assert_cpu_kept log, path
  end

  private

  def assert_cpu_kept(log, path)
    used = log.least_in(Pprof.read(path))
    assert_kept used.seconds, path, Binomial.shortfall(used.turns).fdiv(@rate)
  end

  def fetch_window(query)
    reply = @daemon.get("/profile?seconds=2#{query}")
    assert_equal "200", reply.code, reply.body
    scratch("window#{query}.pb.gz").tap { |path| File.binwrite(path, reply.body) }
  end

  # A profile of both processes is too big for the tests' own reader of samples.
  def honest_seconds(path)
    finish!(Harness::RBLOUPE, "report", path, "--label", "pid=#{@honest.pid}", "--format", "pprof", "--file", "#{path}.honest")
    Pprof.read("#{path}.honest").samples.through(METHOD).seconds
  end

  def assert_kept(due, path, sampling_error)
    kept = honest_seconds(path)
    with_allowance(due, pids: [@honest.pid]) do |allowed|
      assert_operator kept, :>=, (1 - MAX_COST) * (due - allowed.stalled) - sampling_error,
                      "the honest process's #{due.round(3)} s in #{File.basename(path)}"
    end
  end
end
