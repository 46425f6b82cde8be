require "etc"
require_relative "helper"
require_relative "support/terminal"

class RecordTest < EndToEndTest
  include Terminal::Starter

  BUSY = "Acme::Billing::Invoice#total".freeze
  COLLAPSED = /^<main>;#{BUSY};Object#spin \d+$/

  def test_rbspys_short_and_long_flags
    target = start_target("busy.rb")
    [%w[-s -c -d 0.3 -r 500 -t cpu -o pprof -f out -p],
     %w[--subprocesses --on-cpu --silent --duration 0.3s --rate 500 --type cpu --format pprof
        --file out --pid]].each do |flags|
      FileUtils.rm_f(scratch("out"))
      finish!(RBLOUPE, "record", *flags, target.pid)
      profile = Pprof.read(scratch("out"))

      assert_equal 2_000_000, profile.period
      assert_operator profile.duration_nanos, :>=, 0.3e9
      assert_busy_in BUSY, profile.samples
    end
    assert_predicate target, :running?
  end

  def test_the_extension_picks_the_format_and_a_dash_is_standard_output
    target = start_target("busy.rb")
    command = [RBLOUPE, "record", "-p", target.pid, "-d", 0.3, "-r", 500]
    %w[a.pb.gz b.collapsed].each { |file| finish!(*command, "-f", file) }

    assert_busy_in BUSY, Pprof.read(scratch("a.pb.gz")).samples
    assert_match COLLAPSED, File.read(scratch("b.collapsed"))
    assert_match COLLAPSED, finish!(*command, "-o", "collapsed", "-f", "-").stdout
  end

  def test_with_no_file_it_says_where_it_wrote
    recorder = finish!(RBLOUPE, "record", "--", *ruby_command("busy.rb", 0.2))
    written = Dir.children(scratch)

    written.each { |name| assert_includes recorder.stdout + recorder.stderr, name }
    assert_busy_in BUSY, Pprof.read(scratch(written.grep(/\.(gz|pprof)\z/).fetch(0))).samples
  end

  def test_it_follows_children_through_a_shell
    busy = ruby_command("busy.rb", 0.2).shelljoin
    profile, recorder = record("-r", 500, "--", "sh", "-c", "#{busy} & #{busy}; wait")
    assert_equal Array.new(2) { recorder.next_report }.sort, profile.samples.through(BUSY).pids
  end

  def test_it_ends_when_its_pid_does
    target = start_target("forker.rb", *ruby_command("busy.rb", 0.2))
    recorder, screen = start_on_terminal(RBLOUPE, "record", "-p", target.pid, "-f", "out.pb.gz")
    recorder.wait_for("progress") { screen.text.include?("samples") }
    target.tell("exec")
    target.wait

    assert_exit 0, recorder
    assert_busy_in "Object#spin", Pprof.read(scratch("out.pb.gz")).samples
  end

  def test_a_terminal_shows_progress_and_ctrl_c_writes_what_there_is
    target = start_target("busy.rb")
    recorder, screen = start_on_terminal(RBLOUPE, "record", "-p", target.pid, "-f", "out.pb.gz")
    counts = -> { screen.text.scan(/([1-9][\d,]*) samples/).flatten.uniq }
    recorder.wait_for("two progress updates") { counts.call.size >= 2 }
    shown = counts.call.last.delete(",").to_i
    assert_match(/samples[^\n]*\r[^\n]*samples/, screen.text, "progress should rewrite one line")
    screen.type("\C-c")

    assert_exit 0, recorder
    assert_operator Pprof.read(scratch("out.pb.gz")).samples.total, :>=, shown
    assert_predicate target, :running?
  end

  def test_ctrl_c_ends_a_launched_command_and_keeps_its_profile
    recorder, screen = start_on_terminal(RBLOUPE, "record", "-f", "out.pb.gz", "--",
                                         *ruby_command("busy.rb"))
    recorder.wait_for("progress") { screen.text.match?(/[1-9]\d+ samples/) }
    screen.type("\C-c")

    assert_exit 130, recorder
    assert_busy_in BUSY, Pprof.read(scratch("out.pb.gz")).samples
  end

  def test_no_progress_when_silent_or_off_a_terminal
    command = [RBLOUPE, "record", "-p", start_target("busy.rb").pid, "-d", 1.2]
    piped = start(*command, "-f", "piped.pb.gz")
    silent, screen = start_on_terminal(*command, "--silent", "-f", "silent.pb.gz")
    [piped, silent].each { |recorder| assert_exit 0, recorder }

    refute_match(/[\r\e]/, piped.stdout + piped.stderr)
    refute_match(/\r(?!\n)|\e/, screen.text)
  end

  def test_the_status_is_the_commands_own
    { "exit 0" => 0, "exit 7" => 7, "Process.kill(:KILL, $$)" => 137 }.each do |ending, status|
      FileUtils.rm_f(scratch("out.pb.gz"))
      code = "spin(0.1); #{ending}"
      assert_exit status, start(RBLOUPE, "record", "-r", 500, "-f", "out.pb.gz", "--", *RUBY,
                                "--disable-gems", "-r", fixture("spin.rb"), "-e", code)
      assert_busy_in "Object#spin", Pprof.read(scratch("out.pb.gz")).samples
    end
  end

  def test_under_sudo_the_command_and_the_file_are_the_callers
    user = Etc.getpwnam("nobody")
    File.chmod(0o777, scratch)
    sudo = { "SUDO_UID" => user.uid.to_s, "SUDO_GID" => user.gid.to_s, "SUDO_USER" => user.name }
    code = "p [Process.uid, Process.euid, Process.gid, Process.egid, Process.groups.count(0)]"
    recorder = finish!(RBLOUPE, "record", "-f", "out.pb.gz", "--", RbConfig.ruby, "-e", code, env: sudo)
    file = File.stat(scratch("out.pb.gz"))

    assert_equal [user.uid, user.uid, user.gid, user.gid, 0], recorder.next_report
    assert_equal [user.uid, user.gid], [file.uid, file.gid]
  end
end
