require_relative "../../e2e/helper"

# What is in the Debian package. It is only unpacked here; `guest` installs it.
class PackageTest < EndToEndTest
  DEB = ENV.fetch("DEB")

  def setup = finish!("dpkg-deb", "--raw-extract", DEB, scratch("root"))

  def test_its_files_and_their_owners_and_modes
    entries = finish!("dpkg-deb", "--contents", DEB).stdout.lines.map(&:split)
    directories, files = entries.partition { |mode, *| mode.start_with?("d") }

    assert_equal ["root/root"], entries.map { |entry| entry[1] }.uniq
    assert_equal ["drwxr-xr-x"], directories.map(&:first).uniq
    assert_equal({ "./etc/default/rbloupe" => "-rw-r--r--",
                   "./usr/bin/rbloupe" => "-rwxr-xr-x",
                   "./usr/lib/systemd/system/rbloupe.service" => "-rw-r--r--",
                   "./usr/share/bash-completion/completions/rbloupe" => "-rw-r--r--",
                   "./usr/share/doc/rbloupe/copyright" => "-rw-r--r--",
                   "./usr/share/man/man1/rbloupe.1.gz" => "-rw-r--r--",
                   "./usr/share/zsh/vendor-completions/_rbloupe" => "-rw-r--r--" },
                 files.to_h { |entry| [entry.last, entry.first] })
  end

  def test_its_control_files
    assert_equal "rbloupe #{field("Version")}\n", finish!(program, "--version").stdout
    assert_match(/\blibbpf\d+ \(>= /, field("Depends"))
    assert_equal "/etc/default/rbloupe\n", File.read(scratch("root/DEBIAN/conffiles"))
    finish!("md5sum", "--check", "DEBIAN/md5sums", chdir: scratch("root"))
    %w[postinst prerm postrm].each { |script| finish!("sh", "-n", scratch("root/DEBIAN/#{script}")) }
  end

  def test_systemd_has_no_complaint_about_the_unit
    skip "checking the unit needs systemd-analyze" unless which("systemd-analyze")
    unit = File.read(scratch("root/usr/lib/systemd/system/rbloupe.service"))
    assert_includes unit, "\nExecStart=/usr/bin/rbloupe serve\n"
    assert_includes unit, "\nEnvironmentFile=-/etc/default/rbloupe\n"

    File.write(scratch("rbloupe.service"), unit.sub("/usr/bin/rbloupe", program))
    assert_empty finish!("systemd-analyze", "verify", "--man=no", scratch("rbloupe.service")).stderr.lines.grep(/rbloupe/)
  end

  # Without CAP_SYS_ADMIN it would still sample, but attach no probe on a patched kernel.
  def test_no_documented_drop_in_takes_a_capability_away
    unit = File.read(scratch("root/usr/lib/systemd/system/rbloupe.service"))
    drop_ins = File.read("#{ROOT}/docs/systemd.md").scan(/^```ini\n(.*?)^```/m).join
    %w[CapabilityBoundingSet AmbientCapabilities].each do |setting|
      assert_includes unit[/^#{setting}=(.*)/, 1].split, "CAP_SYS_ADMIN"
      refute_match(/^#{setting}=(~|$)/, drop_ins)
    end
  end

  def test_the_example_settings_are_variables_that_serve_reads
    examples = File.read(scratch("root/etc/default/rbloupe")).scan(/^#(\w+)=/).flatten
    refute_empty examples
    assert_empty examples - finish!(program, "serve", "--help").stdout.scan(/RBLOUPE_\w+/)
  end

  def test_its_program_profiles
    target = start_target("busy.rb")
    stacks = finish!(program, "record", "-p", target.pid, "-d", 2, "-o", "collapsed", "-f", "-").stdout
    assert_includes stacks, "Acme::Billing::Invoice#total"
  end

  private

  def program = scratch("root/usr/bin/rbloupe")
  def field(name) = finish!("dpkg-deb", "--field", DEB, name).stdout.chomp
end
