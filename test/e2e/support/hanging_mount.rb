# A mount of fixtures/hanging_fs.c in a test's scratch directory. While it hangs, the test itself
# must not touch it.
class HangingMount
  def self.obstacle
    File.open("/dev/fuse", "r+") { nil }
  rescue SystemCallError => e
    "no FUSE here: #{e.message}"
  end

  def self.program(harness)
    @program ||= begin
      flags = harness.finish!("pkg-config", "--cflags", "--libs", "fuse3").stdout.split
      harness.finish!("gcc", "-o", "built", harness.fixture("hanging_fs.c"), *flags)
      File.binread(harness.scratch("built"))
    end
  end

  def initialize(harness)
    @harness = harness
    @source, @point = FileUtils.mkdir_p([harness.scratch("source"), harness.scratch("mount")])
    File.binwrite(harness.scratch("hanging_fs"), self.class.program(harness), perm: 0o755)
    @server = harness.start(harness.scratch("hanging_fs"), @source, @point)
  end

  # Returns the new file's path on the mount.
  def add(name, bytes)
    await("mounted")
    File.binwrite("#{@source}/#{name}", bytes, perm: 0o755)
    "#{@point}/#{name}"
  end

  def hang = order("USR1", "hung")
  def answer = order("USR2", "answering")
  def await_caller = await("held")

  # The server's end fails every request, which frees those who wait.
  def release
    @server.kill
    @harness.finish("umount", "--lazy", "--no-canonicalize", @point)
  end

  private

  def await(word) = @server.wait_for(%("#{word}")) { @server.stdout.include?(word) }

  def order(signal, word)
    @server.signal(signal)
    await(word)
  end
end
