require_relative "helper"
require_relative "support/native"

# Whose native frames are taken, and who gets them.
class NativeFramesTest < EndToEndTest
  include Native

  def test_the_sqlite_gem
    skip "no sqlite3 gem" unless finish(*RUBY, "-rsqlite3", "-e", "").status.success?
    target = start(*RUBY, fixture("native.rb"), extension, "sqlite_gem").tap(&:next_report)

    assert_under("SQLite3::Statement#step", enough(target, "SQLite3::Statement#step"), 0.95) do |names|
      names.first(2).include?("sqlite3_step")
    end
  end

  def test_kernel_frames_lie_on_the_system_call_and_have_no_address
    skip "the kernel hides its symbols" if File.open("/proc/kallsyms", &:gets).hex.zero?
    target = start_jobs("read")
    reading = enough(target, "IO#sysread").through("vfs_read")

    assert_equal ["kernel"], reading.label_values("mode")
    assert_under("IO#sysread", reading) { |names| names.last.match?(/read|libc/) }
    assert_operator reading.total, :>=, 50
    assert_operator Pprof.read(Dir[scratch("profile-*")].first).locations.map(&:address).max, :<, 1 << 32
  end

  def test_a_thread_that_runs_no_ruby
    samples = enough(start_jobs("thread"), "(native code)")

    assert_under("(native code)", samples) do |names|
      names.last(3) == %w[thread_main chain_middle chain_inner] && !names.include?("(truncated)")
    end
  end

  def test_a_stack_that_is_too_deep_keeps_its_leaf_and_its_ruby_frames
    assert_under("Extension.deep", enough(start_jobs("deep"), "Extension.deep")) do |names|
      # About one sample in a hundred finds the recursion itself on its way down or up.
      next names == ["(truncated)", *["descend"] * 127, "chain_inner"] if names.last != "descend"

      names == ["(truncated)", *["descend"] * 128] || (names.size <= 128 && names.uniq == ["descend"])
    end
  end

  def test_forks
    target = start_jobs("forks")
    samples = record_native(target, window: 1) { |all| all.through("Extension.chain").pids.size >= 2 }

    assert_under("Extension.chain", samples) { |names| names == CHAIN }
  end

  def test_a_client_that_did_not_ask_sees_none
    target = start_jobs("chain")
    daemon = serve(target)
    daemon.await(target.pid)
    native, plain = in_parallel(%w[seconds=1&native=1 seconds=1]) { |query| daemon.profile(query).samples }

    assert_under("Extension.chain", native) { |names| names == CHAIN }
    [plain, daemon.profile("last=1m").samples].each do |samples|
      assert_under("Extension.chain", samples, 1, &:empty?)
    end
  end

  def test_only_live_cpu_profiles_have_them
    target = start_target("idle.rb")
    daemon = serve(target)

    %w[native=1&type=wall native=1&last=1m native=maybe].each do |query|
      assert_equal "400", daemon.get("/profile?#{query}").code, query
    end
    assert_exit 2, finish(RBLOUPE, "record", "--pid", target.pid, "--native", "--type", "wall")
  end

  private

  def enough(target, name) = record_native(target) { |samples| samples.through(name).total >= 200 }
end
