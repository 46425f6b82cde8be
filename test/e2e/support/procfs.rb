require "etc"

# The kernel's account of a process.
module Procfs
  # Ended threads included. The clock's id is what clock_getcpuclockid(3) would return.
  def self.cpu_seconds(pid) = Process.clock_gettime((~pid << 3) | 2)

  # What the hypervisor has taken from all CPUs. A timer samples that time, but no CPU clock counts it.
  def self.stolen_seconds = Integer(File.read("/proc/stat").split[8]).fdiv(Etc.sysconf(Etc::SC_CLK_TCK))

  def self.asleep?(pid)
    Dir["/proc/#{pid}/task/*/status"].all? { |path| File.read(path).match?(/^State:\sS/) }
  rescue Errno::ENOENT, Errno::ESRCH
    false
  end

  # That file of each thread, by id. A thread that ends meanwhile is left out.
  def self.of_threads(pid, name)
    Dir["/proc/#{pid}/task/*"].filter_map do |task|
      [File.basename(task), File.read("#{task}/#{name}")]
    rescue Errno::ENOENT, Errno::ESRCH
      nil
    end.to_h
  end

  def self.stopped?(pid) = of_threads(pid, "status").each_value.all?(/^State:\sT/)

  def self.descriptors(pid)
    Dir["/proc/#{pid}/fd/*"].filter_map do |path|
      File.readlink(path)
    rescue Errno::ENOENT
      nil
    end
  end

  # The sum of a field over the BPF objects that a process holds, each counted once.
  def self.bpf_total(pid, kind, field, type: nil)
    infos = Dir["/proc/#{pid}/fdinfo/*"].filter_map do |path|
      File.read(path)
    rescue Errno::ENOENT
      nil
    end
    infos.grep(/^#{kind}_type:\s*#{type || /\d+/}$/).uniq { |info| info[/^#{kind}_id:.*/] }
         .sum { |info| Integer(info[/^#{field}:\s*(\d+)/, 1]) }
  end

  def self.peak_rss_bytes(pid) = File.read("/proc/#{pid}/status")[/^VmHWM:\s*(\d+)/, 1].to_i * 1024

  def self.private_bytes(pid)
    File.read("/proc/#{pid}/smaps_rollup").scan(/^Private_\w+:\s*(\d+)/).sum { |(size)| Integer(size) } * 1024
  end

  # The fields of /proc/PID/stat that follow the name.
  def self.stat(pid) = File.binread("/proc/#{pid}/stat").rpartition(") ").last.split

  def self.descendants(pid)
    by_parent = Dir.children("/proc").grep(/\A\d+\z/).map(&:to_i).group_by { |other| unless_gone { stat(other)[1].to_i } }
    below = ->(parent) { by_parent.fetch(parent, []).flat_map { |child| [child, *below[child]] } }
    below[pid]
  end

  # With its descendants, both those that live and those that were waited for.
  def self.family_cpu_seconds(pid)
    [pid, *descendants(pid)].sum do |member|
      unless_gone { cpu_seconds(member) + stat(member)[13, 2].sum(&:to_i).fdiv(Etc.sysconf(Etc::SC_CLK_TCK)) }
    end
  end

  # Its own peak, and what its descendants hold now. The probes' watchdog runs in the daemon's own memory.
  def self.family_peak_bytes(pid)
    peak_rss_bytes(pid) + descendants(pid).sum do |member|
      unless_gone { File.read("/proc/#{member}/comm") == "probe-watchdog\n" ? 0 : private_bytes(member) }
    end
  end

  def self.unless_gone
    yield
  rescue Errno::ENOENT, Errno::ESRCH, Errno::EINVAL
    0
  end
  private_class_method :unless_gone
end
