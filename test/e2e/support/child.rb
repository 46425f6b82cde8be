require "json"
require "tempfile"
require_relative "patience"

# A process that a test started. It leads its own group, so `kill` ends its descendants too.
# Its output goes to files, so that it never blocks on a reader.
class Child
  attr_reader :pid

  def initialize(argv, env: {}, **spawn_options)
    @argv = argv.map(&:to_s)
    @out, @err = Array.new(2) { Tempfile.new("rbloupe-output") }
    reader, @input = IO.pipe
    defaults = { in: reader, out: [@out.path, "a"], err: [@err.path, "a"], pgroup: true }
    @pid = Process.spawn(env, [@argv[0], @argv[0]], *@argv.drop(1), defaults.merge(spawn_options))
    @lines_read = 0
  ensure
    reader&.close
  end

  def stdout = File.read(@out.path, encoding: "UTF-8")
  def stderr = File.read(@err.path, encoding: "UTF-8")
  def tell(line) = @input.puts(line)
  def signal(name) = Process.kill(name, pid)
  def status = @status ||= Process.wait2(pid, Process::WNOHANG)&.last&.tap { signal_group(0) }
  def running? = status.nil?
  def wait = Patience.wait_for(-> { "the end of #{self}" }) { status }

  # Returns whether the group was there. Once it is gone, its id may be a stranger's.
  def signal_group(name)
    !@group_gone && Process.kill(name, -pid).positive?
  rescue Errno::ESRCH
    @group_gone = true
    false
  end

  # Waits until the block is true, and fails at once if the process ends first.
  def wait_for(what)
    Patience.wait_for(-> { "#{what} from #{self}" }) do
      ended = !running?
      yield || (raise "no #{what} before the end (#{status}) of #{self}" if ended)
    end
  end

  # Fixtures report in JSON, a value a line.
  def next_report
    line = wait_for("report") { stdout.lines.grep(/\n\z/)[@lines_read] }
    @lines_read += 1
    JSON.parse(line)
  end

  def kill
    @input.close
    signal_group("KILL")
    wait
    @group_gone = true
  end

  def to_s = "`#{@argv.join(" ")}`, whose stderr is:\n#{stderr.scrub}"
end
