require_relative "helper"

# Installing rbloupe and what it needs, and the demo.
class SetupTest < EndToEndTest
  # Nothing of the make that runs the tests may steer the ones that they run.
  OWN_MAKE = %w[MAKEFLAGS BUILD CFLAGS PREFIX DESTDIR].to_h { |name| [name, nil] }

  def test_install_honours_prefix_and_destdir
    make "install", "PREFIX=/opt/loupe"
    assert_match(/\Arbloupe \d/, finish!(staged("opt/loupe/bin/rbloupe"), "--version").stdout)
    unit = File.read(staged("opt/loupe/lib/systemd/system/rbloupe.service"))
    assert_includes unit, "\nExecStart=/opt/loupe/bin/rbloupe serve\n"
    assert_includes unit, "\nEnvironmentFile=-/opt/loupe/etc/default/rbloupe\n"
    assert_includes unit, "\nKillMode=mixed\nTimeoutStopSec=6\n"
    assert_path_exists staged("opt/loupe/etc/default/rbloupe")

    make "uninstall", "PREFIX=/opt/loupe"
    assert_empty Dir[staged("**/*")].reject { |path| File.directory?(path) }
  end

  def test_edited_settings_outlive_install_and_uninstall
    make "install"
    File.write(staged("etc/default/rbloupe"), "RBLOUPE_RATE=19\n")
    %w[install uninstall].each do |target|
      make target
      assert_equal "RBLOUPE_RATE=19\n", File.read(staged("etc/default/rbloupe"))
    end
  end

  def test_an_install_from_a_fresh_clone_profiles_once_the_clone_is_gone
    skip "this is not a git checkout" unless File.exist?("#{ROOT}/.git") && which("git")
    # By SUDO_UID git knows that the checkout is the caller's.
    finish!("git", "clone", ROOT, "clone", env: ENV.slice("SUDO_UID"))
    finish!("make", "-C", "clone", "-j4", "CFLAGS=-O0", "install", "PREFIX=#{scratch("prefix")}", env: OWN_MAKE)
    FileUtils.rm_r(scratch("clone"))

    target = start_target("busy.rb")
    daemon = Daemon.new(start(scratch("prefix/bin/rbloupe"), "serve", "--listen", "127.0.0.1:0", "--pid", target.pid))
    daemons << daemon
    daemon.await(target.pid)
    assert_busy_in "Acme::Billing::Invoice#total", daemon.profile("seconds=2").samples
  end

  def test_the_manual_has_every_command_and_flag
    make "install"
    manual = File.read(staged("usr/local/share/man/man1/rbloupe.1")).gsub("\\-", "-")
    refute_match(/@[A-Z]+@/, manual)
    assert_empty flags - manual[/^\.SH OPTIONS$.*?^\.SH/m].scan(/--[a-z-]+/)
    commands.each do |command|
      section = manual[/^\.SS #{command}$.*?^\.S[SH]/m]
      refute_nil section, "deploy/man has no section for #{command}"
      assert_equal (flags(command) - ["--help"]).sort, section.scan(/^\.T[PQ]\n.*?(--[a-z-]+)/).flatten.sort
    end
  end

  def test_bash_completes_every_command_and_flag
    make "install"
    assert_completes do |*words|
      finish!("bash", "-c", <<~'BASH', staged("usr/local/share/bash-completion/completions/rbloupe"), *words).stdout
        . "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _rbloupe "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"
      BASH
    end
  end

  def test_zsh_completes_every_command_and_flag
    skip "completing needs zsh" unless which("zsh")
    make "install"
    assert_completes do |*words|
      finish("zsh", "-f", "#{ROOT}/test/deploy/systemd/complete.zsh",
             staged("usr/local/share/zsh/site-functions"), words.join(" "), env: { "TERM" => "linux" }).stdout
    end
  end

  def test_the_demo_shows_the_examples_hot_spot
    skip "the demo needs curl" unless which("curl")
    demo = finish!("#{ROOT}/scripts/demo", RBLOUPE, env: { "DEMO_SECONDS" => "1" })
    assert_match(/^ *[\d.]+ m?s +[\d.]+% .* block in Shop::Catalog#find /, demo.stdout)
    refute demo.signal_group(0), "the demo left a process behind"
  end

  def test_only_missing_packages_are_installed_and_they_are_named
    stub_apt(missing: "curl")
    output = install_packages("demo", "unit")
    assert_match(/^Installing the missing packages: curl$/, output)
    assert_match(/^apt-get install( -\S+)+ curl$/, output)
  end

  def test_with_nothing_missing_apt_is_left_alone
    stub_apt(missing: "clang-tidy")
    assert_empty install_packages("demo", "unit")
  end

  def test_any_flavour_of_libcurl_will_do_and_apt_may_remove_nothing
    stub_apt(missing: "libcurl4-gnutls-dev|libcurl4-nss-dev|clang")
    assert_match(/^apt-get install .*--no-remove( -\S+)* clang$/, install_packages("build"))
  end

  def test_nothing_is_installed_where_a_library_is_too_old
    stub_apt(missing: "libbpf-dev|clang", libbpf: "1:0.5.0-1ubuntu22.04.1")
    installer = run_installer("build")
    assert_exit 1, installer
    assert_match(/needs:\n  libbpf 1\.1 or later .* is 0\.5\.0.*\nDebian 12 and 13 and Ubuntu 24\.04/, installer.stderr)
    refute_match(/apt-get install/, installer.stdout)
  end

  def test_make_names_a_library_that_is_too_old_before_it_compiles
    File.write(scratch("libbpf.pc"), "Name: libbpf\nDescription: old\nVersion: 0.5.0\n")
    build = finish("make", "-s", "-C", ROOT, "BUILD=#{scratch("build")}", env: OWN_MAKE.merge("PKG_CONFIG_PATH" => scratch))
    assert_exit 2, build
    assert_match(/needs:\n  libbpf 1\.1 or later .* is 0\.5\.0\nDebian 12/, build.stderr)
    refute_path_exists scratch("build")
  end

  def test_other_systems_get_a_list
    assert_match(/not Debian.* libbpf-dev .* ruby /, install_packages("build", "demo"))
  end

  private

  def staged(path) = scratch("stage/#{path}")
  def help(*command) = finish!(RBLOUPE, *command, "--help").stdout
  def commands = help[/^Commands:$.*?^$/m].scan(/^  (\w+)/).flatten.tap { |names| assert_includes names, "serve" }
  def flags(*command) = help(*command).scan(/^ +(?:-\w, )?(--[a-z-]+)/).flatten.tap { |names| refute_empty names }

  def make(*arguments)
    finish!("make", "-C", ROOT, "BUILD=#{File.dirname(RBLOUPE)}", "--old-file=#{RBLOUPE}",
            "DESTDIR=#{staged("")}", *arguments, env: OWN_MAKE)
  end

  # The block returns what its shell offers for the last of the words.
  def assert_completes
    expected = { [""] => commands, ["-"] => flags, ["record", "--format", ""] => %w[pprof collapsed],
                 ["record", "--type", ""] => %w[cpu gc calls], ["trace", ""] => %w[gc calls] }
    commands.each { |command| expected[[command, "-"]] = flags(command) }
    expected.each do |words, offers|
      assert_empty offers - yield(RBLOUPE, *words).gsub(/\e\[[\d;?]*\w/, " ").split, "after #{words}"
    end
  end

  def stub_apt(missing:, libbpf: "1:1.3.0-2build2")
    { "apt-get" => 'echo "apt-get $*"',
      "apt-cache" => "[ $2 = libbpf-dev ] && v=#{libbpf} || v=10.0-1; printf '  Installed: (none)\\n  Candidate: %s\\n' $v",
      "dpkg-query" => "case $4 in #{missing}) exit 1 ;; esac; printf installed",
      "bpftool" => "", "pkg-config" => "" }.each do |name, body|
      File.write(scratch(name), "#!/bin/sh\n#{body}\n", perm: 0o755)
    end
  end

  def run_installer(*groups)
    %w[dirname id sed sort].each { |tool| File.symlink(which(tool), scratch(tool)) }
    finish("#{ROOT}/scripts/install-packages", *groups, env: { "PATH" => scratch })
  end

  def install_packages(*groups) = run_installer(*groups).tap { |installer| assert_exit 0, installer }.stdout
end
