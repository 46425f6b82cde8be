require "socket"
require_relative "helper"

# Each failure names its cause and its cure, and leaves no file behind.
class ErrorsTest < EndToEndTest
  WITHOUT_PTRACE = %w[setpriv --bounding-set -sys_ptrace].freeze

  def test_wrong_usage_exits_with_2
    pid = start("sleep", 600).pid
    { %w[frobnicate] => /frobnicate/, %w[record] => /--pid/,
      %W[record -p #{pid} -- true] => /--pid/, %w[record -p twelve] => /twelve/,
      %W[record -p #{pid} --colour] => /--colour/, %W[record -p #{pid} -d soon] => /soon/,
      %W[record -p #{pid} -o gif] => /gif.*pprof/m, %W[record -p #{pid} -r 0] => /rate/,
      %W[record -p #{pid} -r 10001] => /10,?000/,
      %W[serve --pid #{pid} --listen 127.0.0.1:99999] => /99999/ }.each do |argv, cause|
      assert_fails 2, [cause], start(RBLOUPE, *argv)
    end
  end

  def test_help_lists_the_commands
    help = finish!(RBLOUPE, "--help").stdout
    %w[serve record snapshot].each { |command| assert_match(/^\s+#{command}\s/, help) }
    assert_includes finish!(RBLOUPE, "record", "--help").stdout, "--duration"
  end

  def test_not_root
    File.chmod(0o777, scratch)
    FileUtils.install(RBLOUPE, scratch("rbloupe"), mode: 0o755)
    as_nobody = %W[setpriv --reuid 65534 --regid 65534 --clear-groups #{scratch("rbloupe")}]
    each_command(start_target("idle.rb").pid) do |argv|
      assert_fails 1, [/root/, /sudo/], start(*as_nobody, *argv)
    end
  end

  def test_no_btf
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"]
    each_command(start_target("idle.rb").pid) do |argv|
      assert_fails 1, [/BTF/, /CONFIG_DEBUG_INFO_BTF/], start(*hidden, RBLOUPE, *argv)
    end
  end

  def test_port_taken
    TCPServer.open("127.0.0.1", 0) do |holder|
      address = "127.0.0.1:#{holder.addr[1]}"
      daemon = start(RBLOUPE, "serve", "--pid", start("sleep", 600).pid, "--listen", address)
      assert_fails 1, [/#{address}/, /in use|taken/, /--listen/], daemon
    end
  end

  def test_no_such_pid
    pid = finish("true").pid
    each_command(pid) do |argv|
      assert_fails 1, [/#{pid}/, /no (such )?process/i], start(RBLOUPE, *argv)
    end
  end

  def test_not_ruby
    pid = start("sleep", 600).pid
    assert_fails 1, [/#{pid}/, /no.* Ruby/i], start_record("-p", pid)
  end

  def test_no_such_command
    recorder = start_record("--", "./no-such-program")
    refute_predicate recorder.wait, :success?
    assert_match(/no-such-program.*(No such file|not found)/, recorder.stderr)
  end

  def test_a_file_that_cannot_be_written_fails_before_the_recording
    recorder = start(RBLOUPE, "record", "-p", start_target("idle.rb").pid, "-f", "missing/out.pb.gz")
    assert_fails 1, [%r{missing/out\.pb\.gz}, /No such file/], recorder
  end

  def test_an_unsupported_ruby_is_named_and_disturbs_no_other
    old = start_target("busy.rb", ruby: [RbConfig.ruby], env: { "LD_LIBRARY_PATH" => libruby_claiming("2.5") })
    assert_fails 1, [/2\.5/, /2\.7/], start_record("-p", old.pid)
    assert_set_aside old, "unsupported", /2\.5/, beside: start_target("busy.rb")
  end

  # Without CAP_SYS_PTRACE, root reads only processes that lack it too.
  def test_an_unreadable_process_is_explained_and_disturbs_no_other
    yama = "/proc/sys/kernel/yama/ptrace_scope"
    skip "Yama lets nothing be read without CAP_SYS_PTRACE" if File.exist?(yama) && File.read(yama).to_i > 0
    readable = start_target("busy.rb", ruby: [*WITHOUT_PTRACE, *RUBY])
    assert_set_aside start_target("busy.rb"), "unreadable", /CAP_SYS_PTRACE/,
                     beside: readable, prefix: WITHOUT_PTRACE
  end

  private

  def start_record(*args) = start(RBLOUPE, "record", "-d", 1, "-f", "out.pb.gz", *args)

  def each_command(pid)
    yield %W[record --pid #{pid} -d 1 -f out.pb.gz]
    yield %W[serve --pid #{pid} --listen 127.0.0.1:0]
  end

  def assert_fails(status, phrases, child)
    assert_exit status, child
    phrases.each { |phrase| assert_match phrase, child.stderr }
    assert_operator child.stderr.lines.size, :<=, 3, "the cause is buried in #{child}"
    assert_empty child.stdout
    refute_path_exists scratch("out.pb.gz")
  end

  def assert_set_aside(target, status, reason, beside:, **options)
    daemon = serve(target, beside, **options)
    entry = daemon.await(target.pid, status)
    daemon.await(beside.pid)
    samples = daemon.profile("seconds=0.5").samples

    assert_match reason, entry["reason"]
    assert_empty entry["types"]
    assert_equal "404", daemon.get("/profile?seconds=1&pid=#{target.pid}").code
    assert_equal [beside.pid], samples.pids
    assert_busy_in "Acme::Billing::Invoice#total", samples
  end

  # A directory with a copy of our own libruby, whose version symbols say otherwise.
  def libruby_claiming(minor)
    original = File.read("/proc/self/maps")[%r{/\S*/libruby\S*\.so\S*}] or skip "this Ruby has no libruby"
    image = File.binread(original)
    symbols = finish!("nm", "--dynamic", original).stdout
    ours = RUBY_VERSION[/\d+\.\d+/]
    numbers = ->(version) { version.split(".").map(&:to_i).pack("l*") }
    { "ruby_version" => [ours, minor], "ruby_description" => ["ruby #{ours}", "ruby #{minor}"],
      "ruby_api_version" => [numbers[ours], numbers[minor]] }.each do |symbol, (was, now)|
      offset = symbols[/^(\h+) R #{symbol}$/, 1].hex
      assert_equal was.b, image[offset, was.bytesize], "#{symbol} is not at its address in the file"
      image[offset, was.bytesize] = now.b
    end
    # Ruby will not start unless its built-in bytecode claims the same version.
    image.gsub!("YARB#{numbers[ours]}".b, "YARB#{numbers[minor]}".b)
    File.binwrite(scratch(RbConfig::CONFIG["LIBRUBY_SONAME"]), image)
    scratch
  end
end
