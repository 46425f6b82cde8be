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
  rescue RuntimeError, SystemCallError, IOError
    @missed += 1
  end

  def count = @readings.size
  def by_eighth(figure) = parts(figure, 8).map { median(_1) }

  # Its rise in an hour, over the second half of the run. Requests under way and caches that are about to
  # be emptied only ever add to a figure, so this compares the least of each of the last two quarters.
  def slope(figure)
    third, fourth = parts(figure, 4).last(2).map(&:min)
    (fourth - third) / (@readings.last[:minute] / 4 / 60)
  end

  private

  def parts(figure, count)
    @readings.group_by { (count * _1[:minute] / @readings.last[:minute]).floor.clamp(..count - 1) }
             .values.map { |part| part.map { _1[figure] } }
  end

  def median(values) = values.sort[values.size / 2]

  def log_minute
    part = @readings.select { _1[:minute] >= @logged }
    @logged = @readings.last[:minute].floor
    medians = FIGURES.keys.map { |figure| median(part.map { _1[figure] }) }
    log @logged, *[*medians, part.map { _1[:used] }.min, @peak].map { _1.round(2) }
  end

  def log(*fields, mode: "a") = File.write(@path, "#{fields.join("\t")}\n", mode: mode)
end
