# Usage: sandbox_check.rb PID
# Run inside the unit's sandbox, it fails unless that allows a USDT probe on the Ruby with this pid
# and files in the state directory, and forbids what the unit says it does. For x86-64.
PERF_EVENT_OPEN = 298
FORBIDDEN = { ptrace: 101, mount: 165, process_vm_writev: 311 }.freeze

def refused?(error)
  yield
  false
rescue SystemCallError => e
  e.is_a?(error)
end

def file_offset(elf, address)
  headers = Array.new(elf.unpack1("S", offset: 56)) { |i| elf.unpack("LLQQQQ", offset: elf.unpack1("Q", offset: 32) + 56 * i) }
  _, _, offset, start = headers.find { |type, _, _, from, _, size| type == 1 && (from...from + size).cover?(address) }
  address - start + offset
end

# As libbpf attaches one: the kernel itself raises the probe's semaphore.
def open_probe(pid, name)
  path = "/proc/#{pid}/root#{File.read("/proc/#{pid}/maps")[%r{/\S+/libruby\S+}]}"
  elf = File.binread(path)
  site, _, semaphore = elf.unpack("Q3", offset: elf.index("ruby\0#{name}\0") - 24)
  type = Integer(File.read("/sys/bus/event_source/devices/uprobe/type"))
  attributes = [type, 72, file_offset(elf, semaphore) << 32, path, file_offset(elf, site)].pack("LLQx40pQ")
  # `syscall` takes no string that holds a zero byte, so it gets the address.
  IO.new(syscall(PERF_EVENT_OPEN, [attributes].pack("P").unpack1("Q"), pid, -1, -1, 0), "rb")
end

probe = open_probe(Integer(ARGV[0]), "gc__mark__begin")
sleep 0.1 until probe.sysread(8).unpack1("Q").positive?

Dir.chdir(ENV.fetch("STATE_DIRECTORY"))
Dir.mkdir("check")
File.open("check/partial", "w") do |file|
  file.flock(File::LOCK_EX)
  file.write("kept")
  file.fsync
end
File.rename("check/partial", "check/whole")

abort "it may write elsewhere" unless refused?(Errno::EROFS) { File.write("/var/lib/elsewhere", "") }
# The kernel itself would answer these arguments with success or another error.
FORBIDDEN.each do |name, number|
  abort "it may call #{name}" unless refused?(Errno::EPERM) { syscall(number, -1, 0, 0, 0, 0, 0) }
end
