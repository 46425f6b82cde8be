require_relative "procfs"

# The kernel's account of a process with one busy thread, read all along, so that it can be cut to
# the window of a profile.
class CpuLog
  INTERVAL = 0.005

  # `turns` counts the times that it was put on a CPU.
  Use = Struct.new(:seconds, :turns)
  Reading = Struct.new(:from, :seconds, :turns, :to)

  # Returns the block's value, and the log of the time that it took.
  def self.during(pid, &block)
    log = new(pid)
    work = Thread.new(&block)
    log.read until work.join(INTERVAL)
    [work.value, log.tap(&:read)]
  end

  def initialize(pid)
    @pid = pid
    @readings = []
    read
  end

  def read
    @readings << Reading.new(Time.now.to_f, Procfs.cpu_seconds(@pid),
                             Integer(File.read("/proc/#{@pid}/schedstat").split.last), Time.now.to_f)
  end

  # By the readings just inside the profile's window, and by those just outside it.
  def least_in(profile)
    from, to = window_of(profile)
    use(@readings.find { |at| at.from >= from }, @readings.reverse.find { |at| at.to <= to })
  end

  def most_in(profile)
    from, to = window_of(profile)
    use(@readings.reverse.find { |at| at.to <= from } || @readings.first, @readings.find { |at| at.from >= to } || @readings.last)
  end

  private

  def window_of(profile) = [profile.time_nanos / 1e9, (profile.time_nanos + profile.duration_nanos) / 1e9]
  def use(first, last) = Use.new(last.seconds - first.seconds, last.turns - first.turns + 1)
end
