require "etc"
require "fiddle"

# Measures the time in which a busy CPU took no timer interrupt, and so could not be sampled: a virtual
# CPU stands still while its host fetches a page or runs another guest. It has a timer of its own on each
# CPU, which records nothing but the time and who was running.
class StallWatch
  PERIOD_NS = 1_000_000
  LATE_NS = 1_500_000
  PAGE = Etc.sysconf(Etc::SC_PAGESIZE)
  RING = 2 << 20 # 87 seconds of ticks
  DRAIN_SECONDS = 10

  PERF_EVENT_OPEN = { "x86_64" => 298, "aarch64" => 241 }.fetch(Etc.uname[:machine])
  SOFTWARE = 1
  CPU_CLOCK = 0
  SAMPLE_PID_AND_TIME = 2 | 4
  FD_CLOEXEC = 8
  READ_WRITE = 3
  SHARED = 1
  DATA_HEAD = 1024
  DATA_TAIL = 1032
  RECORD_SAMPLE = 9
  IDLE_PID = 0

  def initialize
    @rings = Dir["/sys/devices/system/cpu/cpu[0-9]*"].filter_map { |path| open_ring(Integer(path[/\d+\z/])) }
    @last_ticks = []
    @stalled_ns = Hash.new(0) # by pid
    @lock = Mutex.new
    @drainer = Thread.new { seconds while sleep(DRAIN_SECONDS) }
  end

  # So far, of these processes or else of all.
  def seconds(pids = nil)
    @lock.synchronize do
      @rings.each_with_index { |ring, index| add_stalls(take(ring), index) }
      @stalled_ns.sum { |pid, ns| pids.nil? || pids.include?(pid) ? ns : 0 } / 1e9
    end
  end

  def close
    @lock.synchronize { @drainer.kill.join }
    @rings.each { |ring| libc("munmap", ring.to_i, PAGE + RING) }.clear
  end

  private

  def open_ring(cpu)
    attributes = Fiddle::Pointer[[SOFTWARE, 64, CPU_CLOCK, PERIOD_NS, SAMPLE_PID_AND_TIME].pack("LLQQQ").ljust(64, "\0")]
    timer = IO.new(libc("syscall", PERF_EVENT_OPEN, attributes.to_i, -1, cpu, -1, FD_CLOEXEC))
    Fiddle::Pointer.new(libc("mmap", 0, PAGE + RING, READ_WRITE, SHARED, timer.fileno, 0))
  rescue Errno::ENODEV # offline
    nil
  ensure
    timer&.close
  end

  # A late tick interrupts whoever stood still. Any other record says that the kernel paused the timer.
  def add_stalls(bytes, index)
    offset = 0
    while offset < bytes.size
      type, size, pid, time = bytes.unpack("@#{offset}Lx2SLx4Q")
      last = @last_ticks[index]
      tick = @last_ticks[index] = (time if type == RECORD_SAMPLE)
      @stalled_ns[pid] += tick - last if tick && last && tick - last > LATE_NS && pid != IDLE_PID
      offset += size
    end
  end

  # The bytes that are new, whose room the kernel then gets back.
  def take(ring)
    head, tail = [DATA_HEAD, DATA_TAIL].map { |field| ring[field, 8].unpack1("Q") }
    before_wrap = [head - tail, RING - tail % RING].min
    bytes = ring[PAGE + tail % RING, before_wrap] + ring[PAGE, head - tail - before_wrap]
    ring[DATA_TAIL, 8] = [head].pack("Q")
    bytes
  end

  def libc(name, *arguments)
    function = Fiddle::Function.new(Fiddle::Handle::DEFAULT[name], [Fiddle::TYPE_LONG] * arguments.size, Fiddle::TYPE_LONG)
    function.call(*arguments).tap { |result| raise SystemCallError.new(name, Fiddle.last_error) if result == -1 }
  end
end
