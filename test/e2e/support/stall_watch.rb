require "etc"
require "fiddle"

# Measures the time in which a CPU took no timer interrupt, and so could not be sampled: a virtual CPU
# stands still while its host fetches a page or runs another guest. It has a timer of its own on each
# CPU, which records nothing but the time.
class StallWatch
  PERIOD_NS = 1_000_000
  LATE_NS = 1_500_000
  PAGE = Etc.sysconf(Etc::SC_PAGESIZE)
  RING = 2 << 20 # two minutes of ticks

  PERF_EVENT_OPEN = { "x86_64" => 298, "aarch64" => 241 }.fetch(Etc.uname[:machine])
  SOFTWARE = 1
  CPU_CLOCK = 0
  SAMPLE_TIME = 4
  FD_CLOEXEC = 8
  READ_WRITE = 3
  SHARED = 1
  DATA_HEAD = 1024
  RECORD_SAMPLE = 9

  def initialize
    @rings = Dir["/sys/devices/system/cpu/cpu[0-9]*"].filter_map { |path| open_ring(Integer(path[/\d+\z/])) }
  end

  # In all CPUs together, so far.
  def seconds = @rings.sum { |ring| stalls(ring).sum } / 1e9

  def close = @rings.each { |ring| libc("munmap", ring.to_i, PAGE + RING) }.clear

  private

  def open_ring(cpu)
    attributes = Fiddle::Pointer[[SOFTWARE, 64, CPU_CLOCK, PERIOD_NS, SAMPLE_TIME].pack("LLQQQ").ljust(64, "\0")]
    timer = IO.new(libc("syscall", PERF_EVENT_OPEN, attributes.to_i, -1, cpu, -1, FD_CLOEXEC))
    Fiddle::Pointer.new(libc("mmap", 0, PAGE + RING, READ_WRITE, SHARED, timer.fileno, 0))
  rescue Errno::ENODEV # offline
    nil
  ensure
    timer&.close
  end

  # Any other record says that the kernel paused the timer of an idle CPU, which is no stall.
  def stalls(ring)
    records(ring).each_cons(2).filter_map do |(type, time), (next_type, next_time)|
      next_time - time if type == RECORD_SAMPLE && next_type == RECORD_SAMPLE && next_time - time > LATE_NS
    end
  end

  def records(ring)
    bytes = ring[PAGE, ring[DATA_HEAD, 8].unpack1("Q")]
    offset = 0
    [].tap do |list|
      while offset < bytes.size
        type, size, time = bytes.unpack("@#{offset}Lx2SQ")
        list << [type, time]
        offset += size
      end
    end
  end

  def libc(name, *arguments)
    function = Fiddle::Function.new(Fiddle::Handle::DEFAULT[name], [Fiddle::TYPE_LONG] * arguments.size, Fiddle::TYPE_LONG)
    function.call(*arguments).tap { |result| raise SystemCallError.new(name, Fiddle.last_error) if result == -1 }
  end
end
