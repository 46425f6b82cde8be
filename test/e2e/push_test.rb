require_relative "helper"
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
    checks = [labels_and_bearer, basic_and_a_new_secret, outage, retries, refusals, no_answer]
    in_parallel(checks, &:call)
    daemons.each { |daemon| refute_match(/#{TOKEN}|pa:ss|#{[LOGIN].pack("m0")}/, daemon.child.stderr) }
  end

  def test_misuse_is_refused_without_quoting_a_secret
    push = ["--push", receiver.url]
    { ["--push", "pyroscope:4040"] => /like http:/,
      ["--push", receiver.url.sub("//", "//me:#{TOKEN}@")] => /--push-basic-auth-file/,
      ["--label", "env=prod"] => /need --push/,
      [*push, "--label", "9=x"] => /KEY=VALUE/,
      [*push, "--label", "__name__=x"] => /KEY=VALUE/,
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
    daemon = push_to("#{server.url}/prefix/", @shop, @mail, flags: flags)
    lambda do
      await_count(daemon, "sent_total", 4)
      stop(daemon)
      assert_equal ["POST /prefix/push.v1.PusherService/Push HTTP/1.1"], server.requests.map(&:line).uniq
      assert_equal [["application/proto", "Bearer #{TOKEN}", "team-a"]],
                   server.requests.map { _1.headers.values_at("Content-Type", "Authorization", "X-Scope-OrgID") }.uniq
      assert_equal [1], server.requests.map { _1.profiles.size }.uniq
      assert_empty arrived(server.requests).flat_map { _1.labels.keys } & %w[pid process thread gvl_holder service]
      %w[shop mail].product([%w[cpu process_cpu], %w[wall wall]]) do |service, (type, name)|
        labels = { "__name__" => name, "__delta__" => "false", "service_name" => service, "env" => "prod",
                   "zone" => "b", "instance" => "web-1" }
        samples = arrived(server.requests.select { _1.labels == labels })
        assert_same_totals kept(daemon, type).labelled("service", service), samples
        assert_busy_in "Acme::Billing::Invoice#total", samples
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

  # Each service makes a request, which first gets one of these answers.
  def retries
    server = receiver { |_, earlier| (RETRIED[earlier / 2] if earlier.even?) || 200 }
    daemon = push_to(server.url, *sleepers, flags: %w[--always wall])
    lambda do
      await_count(daemon, "sent_total", RETRIED.size)
      assert_equal [RETRIED.size, 0], counts(daemon, "retries_total", 'dropped_total{reason="rejected"}')
      stop(daemon)
      server.requests.each_slice(2).first(RETRIED.size).each do |failed, again|
        assert_equal failed.body, again.body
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
    daemon = push_to(server.url, @shop)
    lambda do
      Patience.wait_for("a request") { server.requests.any? }
      before = window_files(daemon).size
      assert_busy_in "Acme::Billing::Invoice#total", daemon.profile("seconds=2").samples
      Patience.wait_for("another window") { window_files(daemon).size > before }
      assert_equal [0], daemon.metrics.select { |series, _| series.include?("samples_lost") }.values.uniq
      stop(daemon)
      assert_match(/not pushed are dropped: \d/, daemon.child.stderr)
    end
  end

  def receiver(&decide) = PushReceiver.new(&decide).tap { (@receivers ||= []) << _1 }
  def secret(text) = scratch("secret-#{text.hash}").tap { File.write(_1, text) }
  def sleepers = @sleepers ||= Array.new(5) { start_service("idle-#{_1}", "idle.rb") }
  def push_to(url, *targets, **options) = serve_pushing(url, *targets, rate: 99, **options)
  def counts(daemon, *names) = daemon.metrics.fetch_values(*names.map { "rbloupe_push_#{_1}" })
  def arrived(requests) = requests.flat_map(&:profiles).sum(Samples.new, &:samples)

  def await_count(daemon, name, least)
    Patience.wait_for(-> { "#{least} in #{name} of #{daemon.child}" }) { counts(daemon, name).first >= least || !sleep(0.1) }
  end

  def stop(daemon)
    daemon.child.signal("TERM")
    assert_exit 0, daemon.child
  end

  def assert_same_totals(expected, actual)
    assert_operator expected.total, :>, 0
    assert_equal [expected.total, expected.seconds], [actual.total, actual.seconds]
  end
end
