# An honest, busy Ruby under the same daemon as a hostile process.
module Neighbours
  RATE = 199
  METHOD = "Acme::Billing::Invoice#total".freeze

  def watch(other)
    @honest = start_target("busy.rb")
    @daemon = serve(@honest, other, rate: RATE)
    [@honest, other].each { |target| @daemon.await(target.pid) }
    other
  end

  def honest_samples(query) = @daemon.profile("#{query}&pid=#{@honest.pid}").samples
  def cpu_seconds(pid) = File.read("/proc/#{pid}/schedstat").to_i / 1e9

  def assert_named(samples)
    assert_operator samples.total, :>, 0
    assert_operator samples.through(METHOD).total, :>=, 0.99 * samples.total, samples.to_s
  end

  # Of a profile of both processes, which is too big for the tests' own reader of pprof.
  def honest_count(query)
    reply = @daemon.get("/profile?#{query}&format=collapsed")
    assert_equal "200", reply.code, reply.body
    reply.body.b.lines.select { |line| line.include?(METHOD) }.sum { |line| line.rpartition(" ").last.to_i }
  end

  def assert_unharmed_by(other)
    before = [cpu_seconds(@honest.pid), Patience.now]
    alone = Thread.new { honest_samples("seconds=2") }
    shared = ["", "&native=1", "&type=wall"].map { |query| Thread.new { honest_count("seconds=2#{query}") } }
    assert_includes %w[200 404 422], @daemon.get("/snapshot?pid=#{other.pid}").code
    assert_includes @daemon.get("/snapshot?pid=#{@honest.pid}").body, METHOD
    assert_named alone.value
    busy_share = (cpu_seconds(@honest.pid) - before.first) / (Patience.now - before.last)

    cpu, native, wall = shared.map(&:value)
    # The windows differ a little, and so does the share of a CPU that it gets in each.
    [alone.value.total, cpu, native].each { |count| assert_operator count, :>, 0.4 * 2 * RATE * busy_share }
    assert_operator wall, :>, 0
    assert other.running?, other.to_s
  end
end
