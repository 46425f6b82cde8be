require_relative "helper"

class HttpTest < EndToEndTest
  def test_healthz_and_an_unknown_route
    daemon = serve(start_target("idle.rb"))
    assert_equal "200", daemon.get("/healthz").code
    assert_refused 404, %r{/nowhere}, daemon.get("/nowhere")
  end

  def test_processes_lists_labels_status_and_types
    target = start_target("idle.rb")
    daemon = serve(target)
    entry = daemon.await(target.pid)

    assert_equal "application/json", daemon.get("/processes").content_type
    assert_equal ["idle.rb", ruby_version], entry.values_at("process", "ruby")
    assert_includes entry["types"], "cpu"
  end

  def test_arguments_are_never_shown
    plain = start_target("busy.rb", "--token=hunter2")
    titled = start_target("threads.rb", "mailer 3 --token=hunter2")
    with_url = start_target("threads.rb", "mailer 4 redis://user:hunter2@localhost")
    daemon = serve(plain, titled, with_url)
    names = [plain, titled, with_url].map { |target| daemon.await(target.pid)["process"] }

    assert_equal ["busy.rb", "mailer 3", "mailer 4"], names
    refute_includes daemon.get("/processes").body, "hunter2"
    assert_empty daemon.profile("seconds=0.3").strings.grep(/hunter2/)
  end

  def test_filters_keep_only_the_matching_samples
    busy = start_target("busy.rb")
    threads = start_target("threads.rb")
    daemon = serve(busy, threads)
    both = [busy.pid, threads.pid].sort.each { |pid| daemon.await(pid) }
    pids_by_filter = {
      "pid=#{busy.pid}" => [busy.pid],
      "pid=#{busy.pid}&pid=#{threads.pid}" => both,
      "process=threads.rb" => [threads.pid],
      "ruby=#{ruby_version}" => both,
      "ruby=1.8.7" => [],
      "pid=#{busy.pid}&process=threads.rb" => [],
      "thread=invoice%20mailer%20number%207" => [threads.pid]
    }
    found = in_parallel(pids_by_filter.keys) { |filter| daemon.profile("seconds=1&#{filter}").samples }

    assert_equal pids_by_filter, pids_by_filter.keys.zip(found.map(&:pids)).to_h
    assert_equal ["invoice mailer number 7"], found.last.label_values("thread")
  end

  def test_the_scrapers_route_drops_the_labels_that_churn
    target = start_target("busy.rb")
    daemon = serve(target)
    daemon.await(target.pid)
    samples = daemon.profile("seconds=0.3", route: "/debug/pprof/profile").samples
    keys = samples.flat_map { |sample| sample.labels.keys }.uniq

    assert_busy_in "Acme::Billing::Invoice#total", samples
    assert_includes keys, "ruby"
    assert_empty keys & %w[pid process thread]
  end

  def test_durations_and_keywords_are_read_as_people_type_them
    daemon = serve(start_target("idle.rb"))
    queries = %w[seconds=1 seconds=1s seconds=1.0 seconds=0m1s seconds=1&type=CPU&format=PPROF]
    durations = in_parallel(queries) { |query| daemon.profile(query).duration_nanos / 1e9 }
    durations.each { |seconds| assert_includes 1.0...30, seconds }
  end

  def test_a_bad_request_gets_one_line_that_names_the_cause
    stranger = start("sleep", 600)
    daemon = serve(start_target("idle.rb"), stranger)
    { "seconds=soon" => /soon/, "seconds=-1" => /seconds/, "seconds=0" => /seconds/,
      "seconds=3601" => /3,?600/, "seconds=" => /seconds/, "secconds=1" => /secconds/,
      "format=gif" => /gif/, "type=colour" => /colour/, "pid=twelve" => /twelve/,
      "format=a%0Ab%FF" => /format/ }.each do |query, cause|
      assert_refused 400, cause, daemon.get("/profile?#{query}")
    end
    assert_refused 404, /#{stranger.pid}/, daemon.get("/profile?seconds=1&pid=#{stranger.pid}")
  end

  def test_the_default_rate_is_99_and_the_environment_can_set_another
    target = start_target("idle.rb")
    { {} => 99, { "RBLOUPE_RATE" => "250" } => 250 }.each do |env, rate|
      assert_in_delta 1e9 / rate, serve(target, rate: nil, env: env).profile("seconds=0.1").period, 1
    end
  end

  private

  def assert_refused(code, cause, reply)
    assert_equal [code.to_s, "text/plain"], [reply.code, reply.content_type], reply.body
    assert_equal 1, reply.body.lines.size, reply.body
    assert_match cause, reply.body
  end
end
