require_relative "helper"

# A process that lies, or that never repeats itself, must cost the others nothing.
class HostileTest < EndToEndTest
  RATE = 199
  METHOD = "Acme::Billing::Invoice#total".freeze

  def test_a_program_that_pretends_to_be_ruby
    finish!("gcc", "-rdynamic", "-o", "pretender", fixture("pretender.c"))
    # Named by --pid, it might be refused; after an exec, it is found like any other on a host.
    parent = start(*RUBY, "--disable-gems", "-e", "puts 1; $stdout.flush; $stdin.gets; exec ARGV[0]", scratch("pretender"))
    watch(parent.tap(&:next_report))
    parent.tell("go")
    parent.next_report
    assert_unharmed_by parent
    refute_equal "profiling", @daemon.process(parent.pid)&.fetch("status")
  end

  def test_a_ruby_that_overwrites_its_own_structures
    scribbler = watch(start_target("scribbler.rb"))
    scribbler.tell("go")
    assert_operator scribbler.next_report, :>, 1000
    assert_unharmed_by scribbler
  end

  def test_a_ruby_that_keeps_making_methods
    maker = watch(start_target("endless_methods.rb"))
    assert_unharmed_by maker
    assert_named honest_samples("last=1m")
  end

  private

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
