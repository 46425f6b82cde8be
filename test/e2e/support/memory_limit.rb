require "securerandom"
require_relative "harness"
require_relative "procfs"

# For tests: runs programs in a control group whose memory is limited, as a container's is.
#
#   daemon = serve(target, prefix: memory_limit(512 * MIB).prefix)
#   assert_peak_within 256 * MIB, daemon
#
# The test fails if the kernel kills a process there, and is skipped if no such group can be made.
module MemoryLimit
  MIB = 2**20
  # A sanitizer's own memory is many times the program's, so then only the behaviour is tested.
  IS_SANITIZED = File.binread(Harness::RBLOUPE).include?("__asan_init")

  # It lies under this process's own group, or as near to it as the kernel allows.
  class Group
    FILES = {
      v1: { limit: "memory.limit_in_bytes", swap: "memory.memsw.limit_in_bytes", events: "memory.oom_control" },
      v2: { limit: "memory.max", swap: "memory.swap.max", events: "memory.events" }
    }.freeze

    def initialize(bytes)
      version, parent = find_parent
      @files = FILES.fetch(version)
      Dir.mkdir(@path = "#{parent}/rbloupe-test-#{SecureRandom.hex(4)}")
      File.write(file(:limit), bytes, mode: File::WRONLY)
      File.write(file(:swap), version == :v1 ? bytes : 0) if File.exist?(file(:swap))
    rescue SystemCallError
      remove if @path && Dir.exist?(@path)
      raise
    end

    # What to put before a command.
    def prefix = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', "#{@path}/cgroup.procs"]
    def kills = Integer(File.read(file(:events))[/^oom_kill (\d+)/, 1])

    def remove
      Patience.wait_for("#{@path} to be empty") do
        Dir.rmdir(@path)
      rescue Errno::EBUSY
        false
      end
    end

    private

    def file(name) = "#{@path}/#{@files.fetch(name)}"

    # In version 2, only a group with no processes hands on its controllers, so an ancestor must do.
    def find_parent
      groups = File.read("/proc/self/cgroup")
      own = groups[/^\d+:(?:[^:]*,)?memory(?:,[^:]*)?:(.*)/, 1]
      return [:v1, "/sys/fs/cgroup/memory#{own}"] if own

      path = "/sys/fs/cgroup#{groups[/^0::(.*)/, 1]}"
      path = File.dirname(path) until File.read("#{path}/cgroup.subtree_control").split.include?("memory")
      [:v2, path]
    end
  end

  def memory_limit(bytes)
    Group.new(IS_SANITIZED ? bytes + (4096 * MIB) : bytes).tap { |group| memory_groups << group }
  rescue SystemCallError => e
    skip "no control group with a limit on memory can be made here: #{e.message}"
  end

  # The most that it has had resident since it started.
  def assert_peak_within(bytes, daemon)
    peak = Procfs.peak_rss_bytes(daemon.child.pid)
    note "the daemon's peak was #{peak / MIB} MiB of #{bytes / MIB}"
    assert_operator peak, :<=, bytes unless IS_SANITIZED
  end

  # This comes after `teardown`, which has ended every process.
  def after_teardown
    kills = memory_groups.sum(&:kills)
    memory_groups.each(&:remove)
    assert_equal 0, kills, "processes were killed for lack of memory"
  ensure
    super
  end

  private

  def memory_groups = @memory_groups ||= []
end
