require "fileutils"
require "securerandom"
require "shellwords"
require "tmpdir"
require_relative "child"
require_relative "daemon"
require_relative "procfs"

# Starts targets and rbloupe, and cleans up after them. Shared by the tests and the benchmarks.
module Harness
  ROOT = File.expand_path("../../..", __dir__)
  RBLOUPE = File.expand_path(ENV.fetch("RBLOUPE", "#{ROOT}/build/rbloupe"))
  # A command prefix, so that it can be a wrapper script or `chroot DIR ruby`.
  RUBY = ENV.fetch("TEST_RUBY", RbConfig.ruby).shellsplit
  # Under `sudo make test`, rbloupe would run commands as a user who cannot read our files.
  CLEAN_ENV = ENV.keys.grep(/\A(SUDO_|RBLOUPE_|RUBYOPT\z)/).to_h { |key| [key, nil] }

  def fixture(name) = "#{ROOT}/test/fixtures/#{name}"
  def scratch(name = ".") = File.expand_path(name, @scratch ||= File.realpath(Dir.mktmpdir("rbloupe")))
  def children = @children ||= []

  # However a daemon comes to be started, it stays out of this system's own history.
  def start(*argv, env: {}, **options)
    env = { "RBLOUPE_DATA_DIR" => scratch("history-#{SecureRandom.hex(4)}") }.merge(env)
    Child.new(argv, env: CLEAN_ENV.merge(env), **{ chdir: scratch }.merge(options))
         .tap { |child| children << child }
  end

  def finish(*argv, **options) = start(*argv, **options).tap(&:wait)

  def finish!(*argv, **options)
    finish(*argv, **options).tap do |child|
      raise "#{child.status} from #{child}" unless child.status.success?
    end
  end

  def ruby_command(name, *args, ruby: RUBY) = [*ruby, "--disable-gems", fixture(name), *args]
  def ruby_version = finish!(*RUBY, "--disable-gems", "-e", "print RUBY_VERSION").stdout

  # Starts a fixture and waits for its first report, which says that it is at work.
  def start_target(name, *args, ruby: RUBY, **options)
    start(*ruby_command(name, *args, ruby: ruby), **options).tap(&:next_report)
  end

  def first_cpu = File.read("/proc/self/status")[/^Cpus_allowed_list:\s*(\d+)/, 1]
  def ruby_on_one_cpu = ["taskset", "--cpu-list", first_cpu, *RUBY]

  # Runs `rbloupe record ARGS` to its end. Returns the profile and the finished process.
  def record(*args, **options)
    path = scratch("profile-#{children.size}.pb.gz")
    recorder = finish!(RBLOUPE, "record", "--format", "pprof", "--file", path, *args, **options)
    [Pprof.read(path), recorder]
  end

  # Adds windows up until there are enough samples: a busy machine gives fewer a second.
  def record_at_least(count, pid:, rate:, window: 1)
    samples = Samples.new
    Patience.wait_for("#{count} samples") do
      more = record("--pid", pid, "--rate", rate, "--duration", window).first.samples
      raise "a window of #{window} s held no sample" if more.none?

      (samples += more).total >= count
    end
    samples
  end

  # Always scoped to the given processes, so that a test never reads a stranger's.
  def serve(target, *others, rate: 1000, flags: [], prefix: [], program: RBLOUPE, **options)
    scope = [target, *others].flat_map { |child| ["--pid", child.pid] }
    scope += ["--rate", rate] if rate
    Daemon.new(start(*prefix, program, "serve", "--listen", "127.0.0.1:0", *scope, *flags, **options))
  end

  def which(program)
    ENV["PATH"].split(":").map { |dir| "#{dir}/#{program}" }.find { |path| File.executable?(path) }
  end

  def clean_up
    children.reverse_each(&:kill).clear
    FileUtils.rm_rf(@scratch) if @scratch
    @scratch = nil
  end
end
