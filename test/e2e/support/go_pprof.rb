# `go tool pprof`, for the tests that have it.
module GoPprof
  def self.path
    # Go builds the tool on first use, which can outlast a test's patience.
    @path ||= IO.popen(%w[go tool -n pprof], chdir: "/", &:read).chomp
  rescue Errno::ENOENT
    ""
  end

  def need_go_pprof
    skip "`go tool pprof` is not on the PATH" if GoPprof.path.empty?
  end

  def go_pprof(*args) = finish(GoPprof.path, *args, env: { "PPROF_TMPDIR" => scratch })
end
