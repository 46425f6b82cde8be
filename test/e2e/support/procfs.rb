# The kernel's account of a process.
module Procfs
  # Of the threads that are alive.
  def self.cpu_seconds(pid)
    Dir["/proc/#{pid}/task/*/schedstat"].sum do |path|
      File.read(path).to_i
    rescue Errno::ENOENT, Errno::ESRCH
      0
    end / 1e9
  end

  def self.descriptors(pid)
    Dir["/proc/#{pid}/fd/*"].filter_map do |path|
      File.readlink(path)
    rescue Errno::ENOENT
      nil
    end
  end

  def self.children(pid)
    Dir["/proc/[0-9]*/stat"].filter_map do |path|
      path[/\d+/].to_i if File.binread(path).rpartition(") ").last.split[1].to_i == pid
    rescue Errno::ENOENT, Errno::ESRCH
      nil
    end.sort
  end

  def self.peak_rss_bytes(pid) = File.read("/proc/#{pid}/status")[/^VmHWM:\s*(\d+)/, 1].to_i * 1024
end
