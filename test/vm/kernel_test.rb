require_relative "../e2e/helper"
require_relative "../e2e/support/growing"
require_relative "../e2e/support/native"
require_relative "../e2e/support/probing"
require_relative "../e2e/support/serving"

# For a guest. Emulation is slow and uneven, so these check names and never rates.
class KernelTest < EndToEndTest
  include Growing
  include Native
  include Probing

  TAINTED_BY_WARNING = 1 << 9

  def setup = @was_warned = warned?
  def warned? = File.read("/proc/sys/kernel/tainted").to_i.anybits?(TAINTED_BY_WARNING)

  # Under panic_on_warn, a warning would end the host.
  def teardown
    super
    assert_equal @was_warned, warned?, "the kernel has warned: see dmesg"
  end

  # Of few methods: an emulator cannot read thousands within a process's budget.
  def test_a_deep_stack_is_walked_and_named
    target = start_target("deep.rb", 1000)
    samples = record_at_least(50, pid: target.pid, rate: 49, window: 2).through("Object#leaf")

    note "Linux #{File.read("/proc/sys/kernel/osrelease").chomp}: #{samples.total} samples"
    assert_equal [["<main>", 1000]], samples.map { |sample| [sample.names.first, sample.frames.size] }.uniq
    assert_empty samples.through("(unknown)").to_a
  end

  def test_native_frames_are_unwound_from_user_space_and_from_the_kernel
    target = start_jobs("compress", *["read"] * 20, library: "zlib") # a guest is too slow to compile in
    # A busy host may serve the libraries' tables too slowly the first time, which truncates the stacks.
    record("--native", "--pid", target.pid, "--rate", 49, "--duration", 1)
    samples = record_native(target, rate: 49, window: 3) do |all|
      %w[Zlib::Deflate.deflate vfs_read].all? { |name| all.through(name).total >= 10 }
    end

    assert_under("Zlib::Deflate.deflate", samples, 0.2) { |names| names.include?("deflate") }
    assert_under("IO#sysread", samples.through("vfs_read")) { |names| names.size > 1 }
  end

  def test_a_usdt_probe_gives_a_class_and_a_stack
    skip "this Ruby has no USDT probes" unless source_of("exceptions") == "usdt"
    target = start_probed("exceptions")
    profile, = record_during("exceptions", target, *UNLIMITED) { ask(target, "repeat 10") }

    assert_equal [["Billing::Declined", "<main>", true]],
                 profile.samples.map { |s| [s.labels["class"], s.names.first, s.has?("Object#by_class")] }.uniq
  end

  def test_an_allocation_has_a_class_and_a_stack
    target = start_probed("rhythms")
    profile, = record_during("alloc", target, *UNLIMITED) { ask(target, "phases 50000") }

    assert_includes profile.samples.through("Object#first_phase").label_values("class"), "Array"
    assert_includes profile.samples.through("Object#second_phase").label_values("class"), "String"
  end

  def test_page_faults_have_their_sizes_and_follow_a_block_that_moves
    target = start_probed("rss")
    profile, grown = record_rss(target) { ask(target, "without_extension") }

    grown.each { |name, size| assert_resident size, profile.samples.labelled("cause", "new"), name }
  end

  def test_wall_time_has_a_thread_on_its_cpu_and_one_off_it
    target = start_target("waits/stuck_and_busy.rb", 1)
    samples = record("--type", "wall", "--pid", target.pid, "--rate", 19, "--duration", 3).first.samples

    assert_equal ["blocked"], samples.through("Kernel#sleep").label_values("state")
    assert_busy_in "Object#spin", samples.labelled("thread", "busy").labelled("state", "running")
  end

  def test_a_slow_request_has_its_line_and_its_peer
    extend Serving # whose `ask` is not that of Probing
    app = start(*ruby_command("requests/plain.ru"))
    port = app.next_report
    daemon = serve(app, rate: 19)
    upstream = start_upstream
    assert_equal "counted", daemon.await(app.pid)["requests"]
    ask(port, ["/upstream/#{upstream}/2"] * 2)
    waits = slowest_of(daemon, "rack").map { |request| request["waits"].first }

    assert_equal account_of(port).map { ["127.0.0.1:#{upstream}", _1.last] }, waits.map { [_1["peer"], File.basename(_1["place"])] }
  end

  def test_a_fork_is_followed_from_inside_a_pid_namespace
    script = "def in_child; i = 0; i += 1 while i < 10_000_000; end; sleep 1; Process.wait(fork { in_child })"
    finish!("unshare", "--pid", "--fork", "--mount-proc", RBLOUPE, "record", "--file", scratch("out.pprof"),
            "--", *RUBY, "--disable-gems", "-e", script)

    assert_busy_in "Object#in_child", Pprof.read(scratch("out.pprof")).samples
  end
end
