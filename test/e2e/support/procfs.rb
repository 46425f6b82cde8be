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

  def self.descriptors(pid)
    Dir["/proc/#{pid}/fd/*"].filter_map do |path|
      File.readlink(path)
    rescue Errno::ENOENT
      nil
    end
  end

  # The sum of a field over the BPF objects that a process holds, each counted once.
  def self.bpf_total(pid, kind, field)
    infos = Dir["/proc/#{pid}/fdinfo/*"].filter_map do |path|
      File.read(path)
    rescue Errno::ENOENT
      nil
    end
    infos.grep(/^#{kind}_type:/).uniq { |info| info[/^#{kind}_id:.*/] }
         .sum { |info| Integer(info[/^#{field}:\s*(\d+)/, 1]) }
  end

  def self.peak_rss_bytes(pid) = File.read("/proc/#{pid}/status")[/^VmHWM:\s*(\d+)/, 1].to_i * 1024
end
