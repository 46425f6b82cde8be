require "etc"
require_relative "helper"

# What is written under sudo is written with the rights of the user who called it.
class SudoTest < EndToEndTest
  USER = Etc.getpwnam("nobody")
  SUDO = { "SUDO_UID" => USER.uid.to_s, "SUDO_GID" => USER.gid.to_s }.freeze
  PROFILE = "#{ROOT}/test/fixtures/foreign/go-cpu.pb.gz".freeze

  def setup
    File.chmod(0o755, scratch)
    FileUtils.mkdir([scratch("home"), scratch("etc")], mode: 0o755)
    File.chown(USER.uid, USER.gid, scratch("home"))
    File.write(scratch("etc/passwd"), "precious")
  end

  def test_no_link_leads_to_what_only_root_may_write
    File.mkfifo(scratch("etc/fifo"), 0o660)
    File.symlink("../etc/passwd", scratch("home/file"))
    File.symlink("../etc/fifo", scratch("home/fifo"))
    File.symlink("../etc", scratch("home/directory"))
    File.open(scratch("etc/fifo"), File::RDONLY | File::NONBLOCK) do |fifo|
      %w[home/file home/fifo home/directory/passwd home/directory/new etc/passwd].each do |path|
        assert_denied finish(RBLOUPE, "report", PROFILE, "-f", path, env: SUDO)
        assert_denied finish(RBLOUPE, "record", "-f", path, "--", "/bin/true", env: SUDO)
      end
      assert_empty fifo.read
    end
    assert_equal %w[fifo passwd], Dir.children(scratch("etc")).sort
  end

  def test_a_link_that_is_planted_during_the_recording
    FileUtils.mkdir(scratch("home/out"))
    File.chown(USER.uid, USER.gid, scratch("home/out"))
    assert_denied finish(RBLOUPE, "record", "-f", "home/out/passwd", "--", "/bin/sh", "-c",
                         "rmdir home/out && ln -s ../etc home/out", env: SUDO)
  end

  def test_the_callers_own_link_is_followed
    File.write(scratch("home/old"), "")
    File.symlink("old", scratch("home/link"))
    finish!(RBLOUPE, "report", PROFILE, "-f", "home/link", env: SUDO)
    assert_match(/\Acpu:/, File.read(scratch("home/old")))
    assert_equal [USER.uid, USER.gid], File.stat(scratch("home/old")).then { [_1.uid, _1.gid] }
  end

  def test_the_groups_are_the_callers_and_not_roots
    File.write(scratch("group"), "team:x:4242:#{USER.name}\n")
    { "team" => 4242, "wheel" => 4243 }.each do |name, group|
      FileUtils.mkdir(scratch(name), mode: 0o770)
      File.chown(0, group, scratch(name))
    end
    as_member = ["unshare", "--mount", "sh", "-c", 'mount --bind group /etc/group && exec "$@"', "sh",
                 "setpriv", "--groups=4243", RBLOUPE, "report", PROFILE, "-f"]
    finish!(*as_member, "team/out", env: SUDO)
    assert_denied finish(*as_member, "wheel/out", env: SUDO)
  end

  def test_streams_that_the_caller_gives_are_written
    %w[- /dev/stdout /dev/fd/1].each do |path|
      assert_match(/\Acpu:/, finish!(RBLOUPE, "report", PROFILE, "-f", path, env: SUDO).stdout)
    end
    assert_match(/\Acpu:/, finish!(RBLOUPE, "report", PROFILE, "-f", "/dev/stderr", env: SUDO).stderr)
    finish!(RBLOUPE, "report", PROFILE, "-f", "/dev/null", env: SUDO)
    File.mkfifo(scratch("home/fifo"), 0o600)
    File.chown(USER.uid, USER.gid, scratch("home/fifo"))
    File.open(scratch("home/fifo"), File::RDONLY | File::NONBLOCK) do |fifo|
      finish!(RBLOUPE, "report", PROFILE, "-f", "home/fifo", env: SUDO)
      assert_match(/\Acpu:/, fifo.read)
    end
  end

  private

  def assert_denied(child)
    assert_equal "precious", File.read(scratch("etc/passwd"))
    assert_exit 1, child
    assert_includes child.stderr, "Permission denied to the user who called sudo"
  end
end
