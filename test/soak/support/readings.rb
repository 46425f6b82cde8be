require "fileutils"
require_relative "../../e2e/support/patience"
require_relative "../../e2e/support/procfs"

# What a daemon holds over time. Each minute adds a line to a file, so that a run can be watched.
class Readings
  MIB = 2.0**20
  FIGURES = { resident: "MiB resident", used: "MiB in use by the allocator", free: "MiB free in the allocator",
              descriptors: "descriptors", threads: "threads" }.freeze

  # `peak` is the most MiB that the daemon, its workers and its BPF maps were seen to take together.
  attr_reader :peak, :missed

  def initialize(daemon, path)
    @daemon = daemon
    @path = path
    @began = Patience.now
    @readings = []
    @peak = @missed = @logged = 0
    FileUtils.mkdir_p(File.dirname(path))
    log "minute", *FIGURES.keys, "least_used", "peak", mode: "w"
  end

  def take
    pid = @daemon.child.pid
    @peak = [@peak, (Procfs.family_peak_bytes(pid) + Procfs.bpf_total(pid, "map", "memlock")) / MIB].max
    resident, used, free = @daemon.metrics.fetch_values("process_resident_memory_bytes", "rbloupe_allocator_used_bytes",
                                                        "rbloupe_allocator_free_bytes").map { _1 / MIB }
    @readings << { minute: (Patience.now - @began) / 60, resident: resident, used: used, free: free,
                   descriptors: Dir.children("/proc/#{pid}/fd").size, threads: Dir.children("/proc/#{pid}/task").size }
    log_minute if @readings.last[:minute].floor > @logged
  rescue RuntimeError, SystemCallError, IOError, Timeout::Error
    @missed += 1
  end

  def count = @readings.size

  def by_eighth(figure)
    @readings.group_by { (8 * _1[:minute] / @readings.last[:minute]).floor.clamp(..7) }.values
             .map { |part| median(part.map { _1[figure] }) }
  end

  # Its rise in an hour, over the second half of the run. Requests under way only ever add to a figure,
  # so this follows each minute's least. It is the median of the slopes between those, which a few odd
  # minutes cannot move.
  def slope(figure)
    floors = @readings.select { _1[:minute] >= @readings.last[:minute] / 2 }
                      .group_by { (@readings.last[:minute] - _1[:minute]).floor }
                      .map { |age, part| [-age / 60.0, part.map { _1[figure] }.min] }
    median(floors.combination(2).map { |(time, value), (later, other)| (other - value) / (later - time) }) || 0.0
  end

  private

  def median(values) = values.sort[values.size / 2]

  def log_minute
    part = @readings.select { _1[:minute] >= @logged }
    @logged = @readings.last[:minute].floor
    medians = FIGURES.keys.map { |figure| median(part.map { _1[figure] }) }
    log @logged, *[*medians, part.map { _1[:used] }.min, @peak].map { _1.round(2) }
  end

  def log(*fields, mode: "a") = File.write(@path, "#{fields.join("\t")}\n", mode: mode)
end
