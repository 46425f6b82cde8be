require_relative "helper"
require_relative "support/busy_files"
require_relative "support/busy_node"
require_relative "support/push_receiver"
require_relative "support/pushing"

class PushTest < EndToEndTest
  include Pushing

  TOKEN = "s3cr3t-t0ken".freeze
  LOGIN = "1234:pa:ss wörd".freeze
  RETRIED = [408, 429, 500, 503, :reset].freeze
  REFUSED = [307, 400, 401, 404, 413].freeze

  def teardown
    super
    @receivers&.each(&:close)
  end

  # Side by side, since a window takes up to ten seconds to close.
  def test_profiles_arrive_once_whatever_the_server_does
    @shop, @mail = %w[shop mail].map { |name| start_service(name, "busy.rb") }
    checks = [labels_and_bearer, basic_and_a_new_secret, outage, retries, refusals, no_answer,
              one_service_told_to_wait, one_service_refused, kill_and_a_new_url]
    in_parallel(checks, &:call)
    daemons.each { |daemon| refute_match(/#{TOKEN}|pa:ss|#{[LOGIN].pack("m0")}/, daemon.child.stderr) }
  end

  def test_the_last_hour_is_caught_up_once_across_a_kill
    history = new_history
    window = BusyNode.new(service: "shop").window(1)
    too_old = plant(history, 3, age: 3700) { window }
    starts = plant(history, 300, age: 3300, first: 4) { window }
    owe(history, too_old + starts)
    server = receiver { |_, earlier| earlier == 100 ? :hang : 200 }
    first = push_to(server.url, no_ruby, history: history)
    Patience.wait_for("100 windows to be recorded") { first_owed(history) == starts[100] && server.requests[100] }
    assert_operator counts(first, "behind_seconds").first, :>=, 2300
    kill(first)

    await_caught_up(push_to(server.url, no_ruby, history: history))
    assert_equal starts, server.accepted.map(&:time_ms)
  end

  # It has more rows than a reply keeps `pod` for under this limit.
  def test_a_busy_window_is_caught_up_with_the_labels_that_it_would_have_had
    history = new_history
    work = BusyFiles.new(stacks: 1500, depth: 2, worker_label: "pod")
    owe(history, plant(history, 1, age: 600) { work.file(1..40, [1]) })
    server = receiver

    await_caught_up(push_to(server.url, no_ruby, history: history, flags: %w[--max-memory 96MiB]))
    totals = server.accepted.flat_map(&:profiles).flat_map { _1.samples.to_a }
                   .group_by { _1.labels["pod"] }.transform_values { _1.sum(&:count) }
    assert_equal (1..40).to_h { [_1.to_s, work.thread_total] }, totals
  end

  def test_a_start_that_knows_of_no_earlier_push_sends_nothing_old
    server = receiver
    window = BusyNode.new(service: "shop").window(1)
    [nil, "{"].each do |progress|
      history = new_history
      plant(history, 3, age: 600) { window }
      File.write(progress_path(history), progress) if progress
      daemon = push_to(server.url, no_ruby, history: history)
      assert_equal [0], counts(daemon, "behind_seconds")
      stop(daemon)
      assert_equal !progress.nil?, daemon.child.stderr.include?("push.json: it is damaged")
      assert_equal ["cpu"], JSON.parse(File.read(progress_path(history))).fetch("through").keys
    end
    assert_empty server.requests
  end

  def test_a_scrape_of_a_busy_node_is_made_to_fit
    history = new_history
    plant(history, 1, age: 60) { BusyNode.new(service: "shop").window(17_000) }
    body = serve(no_ruby, flags: history.flags).get("/debug/pprof/profile?last=5m").body
    profile = Pprof.new(body)

    assert_operator Zlib.gunzip(body).bytesize, :<, 2_000_000
    assert_equal [17_000, 300], [profile.samples.total, profile.samples.label_values("endpoint").size]
    assert_match(/label pod is left out/, profile.comments.join)
  end

  def test_misuse_is_refused_without_quoting_a_secret
    push = ["--push", receiver.url]
    { ["--push", "pyroscope:4040"] => /like http:/,
      ["--push", receiver.url.sub("//", "//me:#{TOKEN}@")] => /--push-basic-auth-file/,
      ["--label", "env=prod"] => /need --push/,
      [*push, "--label", "9=x"] => /KEY=VALUE/,
      [*push, "--label", "__name__=x"] => /KEY=VALUE/,
      ["--push-drop-label", "pod"] => /need --push/,
      [*push, "--push-drop-label", "pod,pods"] => /unknown label 'pods'; the choices are: endpoint, .*, class, cause$/,
      [*push, "--push-drop-label", ","] => /the choices are/,
      [*push, "--push-drop-label", "service"] => /service cannot be left out.*--label service_name=/,
      [*push, "--push-drop-label", "instance"] => /instance cannot be left out.*--label instance=/,
      [*push, "--push-drop-label", "__name__"] => /__name__ cannot be left out/,
      [*push, "--push-drop-label", "pod", "--label", "pod=a"] => /--label adds it/,
      [*push, "--push-tenant", "a\r\nb"] => /one line/,
      [*push, "--push-token-file", scratch("none")] => /cannot read/,
      [*push, "--push-token-file", secret("\n")] => /one line/,
      [*push, "--push-token-file", secret("#{TOKEN}\nmore")] => /one line/,
      [*push, "--push-token-file", secret("Bearer #{TOKEN}")] => /the token alone/,
      [*push, "--push-token-file", secret("\uFEFF#{TOKEN}\r\n".encode("UTF-16LE"))] => /UTF-16.*iconv/,
      [*push, "--push-basic-auth-file", secret(LOGIN.encode("UTF-16BE"))] => /UTF-16.*iconv/,
      [*push, "--push-basic-auth-file", secret(TOKEN)] => /USER:PASSWORD/,
      [*push, "--push-token-file", secret(TOKEN), "--push-basic-auth-file", secret(LOGIN)] => /not both/ }.each do |flags, cause|
      child = finish(RBLOUPE, "serve", "--listen", "127.0.0.1:0", "--no-history", *flags, "--", "true")
      assert_exit 2, child
      assert_match cause, child.stderr
      refute_includes child.stderr, TOKEN
    end
  end

  private

  # Each of these starts a scenario, and returns what checks it.

  def labels_and_bearer
    server = receiver
    flags = ["--push-token-file", secret("\uFEFF#{TOKEN}\r\n"), "--push-tenant", "team-a", "--always", "wall",
             "--label", "env=prod, zone=b", "--label", "instance=web-1"]
    daemon = push_to("#{server.url}/prefix/", @shop, @mail, flags: flags, env: { "RBLOUPE_PUSH_DROP_LABEL" => "ruby, mode" })
    lambda do
      await_count(daemon, "sent_total", 4)
      stop(daemon)
      assert_equal ["POST /prefix/push.v1.PusherService/Push HTTP/1.1"], server.requests.map(&:line).uniq
      assert_equal [["application/proto", "Bearer #{TOKEN}", "team-a"]],
                   server.requests.map { _1.headers.values_at("Content-Type", "Authorization", "X-Scope-OrgID") }.uniq
      assert_equal [1], server.requests.map { _1.profiles.size }.uniq
      assert_equal %w[state],
                   arrived(server.requests).flat_map { _1.labels.keys } & %w[pid process thread gvl_holder service ruby mode state]
      %w[shop mail].product([%w[cpu process_cpu], %w[wall wall]]) do |service, (type, name)|
        labels = { "__name__" => name, "__delta__" => "false", "service_name" => service, "env" => "prod",
                   "zone" => "b", "instance" => "web-1" }
        samples = arrived(server.requests.select { _1.labels == labels })
        assert_same_totals kept(daemon, type).labelled("service", service), samples
        assert_busy_in "Acme::Billing::Invoice#total", samples
        assert_equal ["v1"], samples.label_values("version")
      end
    end
  end

  def basic_and_a_new_secret
    path = secret("#{LOGIN}\n")
    server = receiver { |_, earlier| earlier.zero? ? File.write(path, "new:secret").then { 503 } : 200 }
    daemon = push_to(server.url, @shop, flags: ["--push-basic-auth-file", path])
    lambda do
      await_count(daemon, "sent_total", 1)
      stop(daemon)
      assert_equal([LOGIN, "new:secret"].map { "Basic #{[_1].pack("m0")}" },
                   server.requests.map { _1.headers["Authorization"] }.uniq)
      assert_equal Socket.gethostname, server.requests.first.labels["instance"]
      assert_nil server.requests.first.headers["X-Scope-OrgID"]
    end
  end

  # It lasts until a second window waits behind the first.
  def outage
    is_down = true
    server = receiver { is_down ? 502 : 200 }
    daemon = push_to(server.url, @shop)
    lambda do
      Patience.wait_for("a request") { server.requests.any? }
      await_count(daemon, "backlog_bytes", server.requests.first.body.bytesize + 1)
      is_down = false
      stop(daemon)
      times = server.accepted.map { _1.profiles.first.time_nanos }
      assert_operator times.size, :>=, 2
      assert_equal times.sort.uniq, times
      assert_same_totals kept(daemon), arrived(server.accepted)
      assert_equal [1, 1], [/cannot push: status 502/, /works again/].map { daemon.child.stderr.scan(_1).size }
    end
  end

  # Each service's first request gets one of these answers.
  def retries
    answers = RETRIED.each_with_index.to_h { |answer, index| ["idle-#{index}", answer] }
    server = receiver { |request, _| answers.delete(request.service) || 200 }
    daemon = push_to(server.url, *sleepers, flags: %w[--always wall])
    lambda do
      await_count(daemon, "retries_total", RETRIED.size)
      await_caught_up(daemon)
      assert_equal [RETRIED.size, 0], counts(daemon, "retries_total", 'dropped_total{reason="rejected"}')
      stop(daemon)
      (server.requests - server.accepted).each do |failed|
        again = server.accepted.find { _1.body == failed.body }
        assert_operator again.time - failed.time, :>=, failed.answer == 429 ? 2 : 0.5
      end
      assert_same_totals kept(daemon) + kept(daemon, "wall"), arrived(server.accepted)
    end
  end

  def refusals
    server = receiver { |_, earlier| REFUSED[earlier] || 200 }
    daemon = push_to(server.url, *sleepers, flags: ["--always", "wall", "--push-token-file", secret(TOKEN)])
    lambda do
      await_count(daemon, 'dropped_total{reason="rejected"}', REFUSED.size)
      assert_equal [0], counts(daemon, "retries_total")
      stop(daemon)
      assert_equal server.requests.map(&:body).uniq, server.requests.map(&:body)
      assert_equal ["status 307 you sent Bearer (secret)"], daemon.child.stderr.scan(/refused.*?: (.*)/).flatten
    end
  end

  def no_answer
    server = receiver { :hang }
    daemon = push_to(server.url, @shop, flags: %w[--no-history])
    lambda do
      Patience.wait_for("a request") { server.requests.any? }
      assert_busy_in "Acme::Billing::Invoice#total", daemon.profile("seconds=2").samples
      await_count(daemon, "backlog_bytes", server.requests.first.body.bytesize + 1)
      assert_equal [0], daemon.metrics.select { |series, _| series.include?("samples_lost") }.values.uniq
      stop(daemon)
      assert_match(/not pushed are dropped: \d/, daemon.child.stderr)
    end
  end

  # The wait is longer than the test's patience.
  def one_service_told_to_wait
    server = receiver(retry_after: 300) { |request, _| request.service == "mail" ? 429 : 200 }
    daemon = push_to(server.url, @shop, @mail, flags: %w[--always wall])
    lambda do
      await_count(daemon, "retries_total", 2)
      await_count(daemon, "sent_total", server.accepted.size + 2)
      assert_equal [2, 2], counts(daemon, "retries_total", "failing_streams")
      stop(daemon)
      assert_same_totals (kept(daemon) + kept(daemon, "wall")).labelled("service", "shop"), arrived(server.accepted)
    end
  end

  # As at Pyroscope's series limit, until someone raises it.
  def one_service_refused
    is_full = true
    server = receiver(retry_after: 0) { |request, _| is_full && request.service == "mail" ? 429 : 200 }
    daemon = push_to(server.url, @shop, @mail)
    lambda do
      daemon.child.wait_for("the blame") { daemon.child.stderr.include?("takes other profiles, but not cpu of 'mail': status 429") }
      assert_equal %w[shop], server.accepted.map(&:service).uniq
      refute_includes daemon.child.stderr, "works again"
      is_full = false
      stop(daemon)
      assert_same_totals kept(daemon), arrived(server.accepted)
    end
  end

  # The first server takes one window of one service. The second gets the rest, and nothing that the first has.
  def kill_and_a_new_url
    old = receiver { |request, _| request.service == "shop" && old.accepted.empty? ? 200 : 503 }
    new = receiver
    # A first window of a few milliseconds might hold only one of the services.
    sleep 0.1 while HistoryFiles.now_ms % HistoryFiles::WINDOW_MS > HistoryFiles::WINDOW_MS - 3000
    first = push_to(old.url, @shop, @mail)
    history = history_of(first)
    lambda do
      taken_ms = Patience.wait_for("a request") { old.accepted.first }.time_ms
      Patience.wait_for("it to be recorded") do
        owed(history).select { _1["gaps"].first.first <= taken_ms }.map { _1["service"] } == %w[mail]
      end
      kill(first)
      second = push_to(new.url, @shop, history: history)
      await_caught_up(second)
      stop(second)
      assert_includes new.accepted.map(&:service), "mail"
      assert_same_totals kept(second), arrived(old.accepted + new.accepted)
    end
  end

  def receiver(...) = PushReceiver.new(...).tap { (@receivers ||= []) << _1 }
  def sleepers = @sleepers ||= Array.new(5) { start_service("idle-#{_1}", "idle.rb") }
  def push_to(url, *targets, **options) = serve_pushing(url, *targets, rate: 99, **options)
  def counts(daemon, *names) = daemon.metrics.fetch_values(*names.map { "rbloupe_push_#{_1}" })
  def arrived(requests) = requests.flat_map(&:profiles).sum(Samples.new, &:samples)

  def await_count(daemon, name, least)
    Patience.wait_for(-> { "#{least} in #{name} of #{daemon.child}" }) { counts(daemon, name).first >= least || !sleep(0.1) }
  end

  def await_caught_up(daemon)
    Patience.wait_for(-> { "nothing to be owed by #{daemon.child}" }) { counts(daemon, "behind_seconds") == [0] || !sleep(0.1) }
  end

  def owed(history) = File.exist?(progress_path(history)) ? JSON.parse(File.read(progress_path(history))).fetch("owed") : []
  def first_owed(history) = owed(history).flat_map { _1.fetch("gaps") }.map(&:first).min

  def kill(daemon)
    daemons.delete(daemon).child.signal("KILL")
    daemon.child.wait
  end

  def assert_same_totals(expected, actual)
    assert_operator expected.total, :>, 0
    assert_equal [expected.total, expected.seconds], [actual.total, actual.seconds]
  end
end
