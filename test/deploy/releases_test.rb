require_relative "../e2e/helper"

# A first `make` on other Debian releases, each in a root of its own. The roots are kept between runs.
class ReleasesTest < EndToEndTest
  ROOTS = ENV.fetch("ROOTS")
  SOURCES = %w[Makefile bpf daemon deploy proto scripts test].freeze

  def test_debian_13_builds_and_keeps_its_flavour_of_libcurl
    root = root_of("trixie", "libcurl4-openssl-dev")
    assert_exit 0, inside(root, "make test-unit && make && build/rbloupe --version")
    assert_includes packages(root), "libcurl4-openssl-dev"
    refute_includes packages(root), "libcurl4-gnutls-dev"
  end

  def test_debian_11_is_told_why_not_and_left_as_it_was
    root = root_of("bullseye")
    before = packages(root)
    demo = inside(root, "make demo")
    assert_exit 2, demo
    assert_match(/libbpf 1\.1 or later .* is 0\.3.*Debian 12 and 13/m, demo.stderr)
    assert_equal before, packages(root)
  end

  private

  def root_of(suite, *extras)
    root = "#{ROOTS}/#{suite}"
    unless File.exist?("#{root}/src")
      FileUtils.mkdir_p(ROOTS)
      finish!("rm", "-rf", "--one-file-system", root)
      finish!("mmdebstrap", "--variant=apt", "--include=#{["make", *extras].join(",")}", suite, root,
              "deb #{finish!("#{ROOT}/scripts/debian-mirror").stdout.chomp} #{suite} main")
    end
    FileUtils.rm_rf("#{root}/src")
    FileUtils.mkdir("#{root}/src")
    FileUtils.cp_r(SOURCES.map { |name| "#{ROOT}/#{name}" }, "#{root}/src")
    root
  end

  # Nothing of the make that runs the tests may steer the one inside.
  def inside(root, script)
    finish("unshare", "--pid", "--fork", "--mount-proc", "--root=#{root}", "--wd=/src", "sh", "-c", script,
           env: { "MAKEFLAGS" => nil, "BUILD" => nil, "TMPDIR" => nil })
  end

  def packages(root)
    finish!("dpkg-query", "--admindir=#{root}/var/lib/dpkg", "--show", "--showformat=${Package}\n").stdout.split
  end
end
