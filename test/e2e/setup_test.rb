require_relative "helper"

# Installing rbloupe and what it needs, and the demo.
class SetupTest < EndToEndTest
  def test_install_honours_prefix_and_destdir
    finish!("make", "-C", ROOT, "install", "BUILD=#{File.dirname(RBLOUPE)}", "--old-file=#{RBLOUPE}",
            "PREFIX=/opt/loupe", "DESTDIR=#{scratch}", env: { "MAKEFLAGS" => nil })
    assert_match(/\Arbloupe \d/, finish!(scratch("opt/loupe/bin/rbloupe"), "--version").stdout)
  end

  def test_the_demo_shows_the_examples_hot_spot
    skip "the demo needs curl" unless which("curl")
    demo = finish!("#{ROOT}/scripts/demo", RBLOUPE, env: { "DEMO_SECONDS" => "1" })
    assert_match(/^ *[\d.]+% +[\d.]+% +block in Shop::Catalog#find$/, demo.stdout)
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

  def test_other_systems_get_a_list
    assert_match(/not Debian.* libbpf-dev .* ruby /, install_packages("build", "demo"))
  end

  private

  def stub_apt(missing:)
    { "apt-get" => 'echo "apt-get $*"',
      "dpkg-query" => "[ \"$4\" != #{missing} ] && printf installed" }.each do |name, body|
      File.write(scratch(name), "#!/bin/sh\n#{body}\n", perm: 0o755)
    end
  end

  def install_packages(*groups)
    %w[dirname id].each { |tool| File.symlink(which(tool), scratch(tool)) }
    finish!("#{ROOT}/scripts/install-packages", *groups, env: { "PATH" => scratch }).stdout
  end
end
