require_relative "helper"
require_relative "support/go_pprof"

# What pprof, Parca, Alloy and Pyroscope require of a profile.
class PprofTest < EndToEndTest
  include GoPprof

  ROUTES = %w[/profile /debug/pprof/profile].freeze
  LONG_NAME = "Acme::Billing::Money#<=>".freeze

  def test_every_source_of_profiles_meets_every_readers_rules
    target, daemon = awkward_daemon
    profiles = ROUTES.map do |route|
      reply = daemon.get("#{route}?seconds=0.3")
      assert_equal "application/octet-stream", reply["Content-Type"]
      assert_nil reply["Content-Encoding"]
      Pprof.new(reply.body)
    end
    profiles << record("-p", target.pid, "-r", 1000, "-d", 0.3).first

    profiles.each do |profile|
      assert_header profile
      assert_tables profile
      assert_busy_in LONG_NAME, profile.samples
      profile.samples.each { |sample| assert_equal [sample.count, sample.count * profile.period], sample.values }
    end
  end

  def test_an_idle_window_is_a_whole_profile
    daemon = serve(start("sleep", 600))
    ROUTES.each do |route|
      profile = daemon.profile("seconds=0.1", route: route)
      assert_header profile
      assert_equal 0, profile.samples.count
    end
  end

  def test_only_profiles_for_people_guard_names_that_graphs_would_cut
    _, daemon = awkward_daemon
    for_people, scraped = ROUTES.map { |route| daemon.profile("seconds=0.3", route: route).functions.map(&:name) }

    assert_empty ["::#{LONG_NAME}", "<main>", "Object#spin"] - for_people
    assert_includes scraped, LONG_NAME
    assert_empty scraped.grep(/\A::/)
  end

  # Alloy subtracts successive replies from these, which would turn windows into nonsense.
  def test_the_other_routes_that_scrapers_try_serve_nothing
    daemon = serve(start("sleep", 600))
    %w[allocs block goroutine mutex].each do |kind|
      assert_equal "404", daemon.get("/debug/pprof/#{kind}").code
    end
  end

  def test_errors_carry_the_header_that_makes_pprof_show_them
    daemon = serve(start("sleep", 600))
    ROUTES.each do |route|
      reply = daemon.get("#{route}?seconds=soon")
      assert_equal %w[text/plain 1], [reply.content_type, reply["X-Go-Pprof"]]
    end
  end

  def test_go_tool_pprof_shows_names_whole_and_errors_in_full
    need_go_pprof
    _, daemon = awkward_daemon
    url = daemon.url("/profile?seconds=1")
    top, graph = in_parallel(%w[-top -dot]) { |report| go_pprof(report, url).stdout }

    [LONG_NAME, "<main>"].each { |name| assert_includes top, name }
    assert_match(/label="[^"]*Money#<=>/, graph)
    assert_match(/400.*gif/, go_pprof("-top", "#{url}&format=gif").stderr)
  end

  def test_collapsed_stacks_have_one_line_each_and_plain_names
    _, daemon = awkward_daemon
    text = daemon.get("/profile?seconds=0.3&format=collapsed").body.force_encoding("UTF-8")
    assert_predicate text, :valid_encoding?
    stacks = text.lines.map { |line| line[/\A(.*) \d+\n\z/, 1] || flunk("not a stack: #{line}") }

    assert_equal stacks.uniq, stacks
    assert stacks.any?(/\A<main>;[^;]+;Object#caf[^;]+;#{LONG_NAME};Object#spin\z/), text
  end

  private

  def awkward_daemon
    target = start_target("awkward_names.rb")
    [target, serve(target).tap { |daemon| daemon.await(target.pid) }]
  end

  def assert_header(profile)
    assert_equal "", profile.strings.first
    assert_empty profile.strings.reject(&:valid_encoding?)
    assert_equal %w[samples/count cpu/nanoseconds], profile.sample_types
    assert_equal ["cpu/nanoseconds", 1_000_000], [profile.period_type, profile.period]
    assert_operator profile.duration_nanos, :>, 0
    assert_in_delta Time.now.to_f, profile.time_nanos / 1e9, Patience::LIMIT
  end

  def assert_tables(profile)
    [profile.mappings, profile.functions, profile.locations].each do |table|
      assert_equal (1..table.size).to_a, table.map(&:id)
    end
    symbolized = profile.mappings.select { |m| m.has_functions && m.has_filenames && m.has_line_numbers }
    assert_empty profile.locations.map(&:mapping_id) - symbolized.map(&:id)
    assert_equal [1], profile.locations.map { |location| location.lines.size }.uniq
    assert_equal [""], profile.functions.map(&:system_name).uniq
  end
end
