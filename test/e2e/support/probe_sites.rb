require_relative "patience"

# What probes have done to a running Ruby, read from its memory and compared with its file.
class ProbeSites
  PAGE = 4096
  SETTLE = 0.15

  def initialize(pid)
    @pid = pid
    maps = File.readlines("/proc/#{pid}/maps").map(&:split)
    path = maps.map { |map| map[5] }.grep(%r{/libruby[^/]*\.so}).first || File.readlink("/proc/#{pid}/exe")
    @maps = maps.select { |map| map[5] == path }
    @file = "/proc/#{pid}/map_files/#{range(@maps.first).map { |address| address.to_s(16) }.join("-")}"
  end

  def path = @maps.first[5]
  def usdt? = semaphores.any?
  def symbols? = readelf("--section-headers").include?(".symtab")
  def functions? = readelf("--section-headers").include?(".eh_frame_hdr")

  # The file offsets of the bytes of code that differ from the file.
  def patches
    @maps.select { |map| map[1].include?("x") }.flat_map do |map|
      from, to = range(map)
      differences(memory(from, to - from), File.binread(@file, to - from, map[2].hex)).map { |at| map[2].hex + at }
    end
  end

  # The file's own addresses of the instructions that are replaced.
  def addresses
    offset, address = readelf("--segments").match(/^\s*LOAD +0x(\h+) 0x(\h+) .* R E /).captures.map(&:hex)
    width = RUBY_PLATFORM.start_with?("x86") ? 1 : 4
    patches.map { |at| (at - offset + address) / width * width }.uniq
  end

  # The names of the USDT probes whose semaphore is up.
  def enabled = semaphores.reject { |_, address| memory(base + address, 2) == "\0\0" }.keys.sort

  def untouched? = patches.empty? && enabled.empty?
  def await_untouched = Patience.wait_for(-> { "the probes to leave #{self}" }) { untouched? }

  # Probes go in one by one, and nothing announces the last. So this waits until `tracer`, having
  # placed some, has gone to sleep and opens no more.
  def await_probes(tracer, patched: true)
    tracer.wait_for("probes in #{@pid}") { patched ? patches.any? : Procfs.descriptors(tracer.pid).any?(/perf_event/) }
    tracer.wait_for("the last probe in #{@pid}") do
      before = Procfs.descriptors(tracer.pid).grep(/perf_event|bpf/)
      sleep SETTLE
      Procfs.asleep?(tracer.pid) && Procfs.descriptors(tracer.pid).grep(/perf_event|bpf/) == before
    end
  end

  def to_s = "#{@pid}, with #{patches.size} bytes of code changed and the semaphores #{enabled} up"

  private

  def range(map) = map[0].split("-").map(&:hex)
  def memory(address, size) = File.binread("/proc/#{@pid}/mem", size, address)
  def readelf(option) = IO.popen(["readelf", "--wide", option, @file], &:read)
  def semaphores = @semaphores ||= readelf("--notes").scan(/Name: (\w+)\n.*Semaphore: 0x(\h+)/).to_h.transform_values(&:hex)
  def base = @base ||= range(@maps.first).first - readelf("--segments")[/^\s*LOAD +\S+ 0x(\h+)/, 1].hex

  def differences(ours, theirs)
    pages = 0.step(theirs.bytesize - 1, PAGE).reject { |at| ours.byteslice(at, PAGE) == theirs.byteslice(at, PAGE) }
    pages.flat_map do |page|
      (page...[page + PAGE, theirs.bytesize].min).reject { |at| ours.getbyte(at) == theirs.getbyte(at) }
    end
  end
end
