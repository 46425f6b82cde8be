require_relative "helper"

class MetricsTest < EndToEndTest
  def test_samples_processes_and_the_daemons_own_use_are_counted
    target = start_target("deep.rb", 2000)
    daemon = serve(target).tap { |server| server.await(target.pid) }
    before = daemon.metrics
    samples = daemon.profile("seconds=1").samples
    cpu = Procfs.cpu_seconds(daemon.child.pid)
    after = daemon.metrics
    growth = ->(series) { after.fetch(series) - before.fetch(series) }

    assert_operator samples.through("(truncated)").total, :>, 0
    assert_operator growth["rbloupe_samples_total"], :>=, samples.total
    assert_includes samples.through("(truncated)").total..after["rbloupe_samples_total"],
                    growth['rbloupe_samples_truncated_total{reason="too_deep"}']
    assert_equal [1, 0], %w[profiling unsupported].map { |name| after[%(rbloupe_processes{status="#{name}"})] }
    assert_includes cpu..Procfs.cpu_seconds(daemon.child.pid), after["process_cpu_seconds_total"].to_f
    assert_includes 2**20..2 * Procfs.peak_rss_bytes(daemon.child.pid), after["process_resident_memory_bytes"]
  end

  # The names of a process's code are held until it exits.
  def test_the_allocators_figures_rise_and_fall_with_what_the_daemon_holds
    target = start_target("endless_methods.rb", 0, "hold")
    daemon = serve(target, rate: 199, flags: ["--no-history"]).tap { |server| server.await(target.pid) }
    used = -> { daemon.metrics.fetch("rbloupe_allocator_used_bytes") }
    high = used.call + (2**20)
    Patience.wait_for("the bytes in use to rise") { daemon.get("/profile?seconds=0.5") && used.call > high }
    target.kill
    Patience.wait_for("the bytes in use to fall") { used.call < high - (2**19) }

    assert_includes 2**16..Procfs.peak_rss_bytes(daemon.child.pid), used.call
    assert_operator daemon.metrics.fetch("rbloupe_allocator_free_bytes"), :>, 0
  end

  def test_samples_that_the_ring_had_no_room_for_are_counted
    target = start_target("deep.rb", 2000)
    daemon = serve(target, rate: 10_000).tap { |server| server.await(target.pid) }
    daemon.child.signal("STOP")
    full = Procfs.cpu_seconds(target.pid) + 1
    Patience.wait_for("a second of CPU") { Procfs.cpu_seconds(target.pid) > full }
    daemon.child.signal("CONT")

    assert_operator daemon.metrics['rbloupe_samples_lost_total{reason="ring_full"}'], :>, 0
  end

  def test_a_targets_text_stays_text_and_promtool_accepts_the_page
    target = start_target("busy.rb", env: { "RBLOUPE_SERVICE" => "a\"} 1\nb\\\e[2J" })
    page = serve(target).tap { |server| server.await(target.pid) }.get("/metrics").body

    assert_includes page, 'service="a\"} 1\\\\x0ab\\\\\\\\x1b[2J"'
    promtool = ENV["PROMTOOL"] || which("promtool") or skip "promtool is neither in PATH nor in PROMTOOL"
    File.write(scratch("page"), page)
    assert_exit 0, start(promtool, "check", "metrics", in: scratch("page"))
  end
end
