require "socket"
require_relative "helper"
require_relative "support/browser"
require_relative "support/network_namespace"

# The daemon runs on one private network namespace, and a neighbour asks it from another.
class AccessTest < EndToEndTest
  PRIVATE = %w[10.9.0.1 fd00:9::1].freeze
  PUBLIC = %w[198.51.100.1 2001:db8::1].freeze
  LOOPBACK = %w[127.0.0.1 ::1].freeze
  TOKEN = "c2VjcmV0:+/=".freeze
  Served = Struct.new(:child)
  Reply = Struct.new(:status, :headers, :body)

  def setup
    obstacle = NetworkNamespace.obstacle(self)
    skip obstacle if obstacle
    @host, @neighbour = Array.new(2) { NetworkNamespace.new(self) }
    addresses = (PRIVATE + PUBLIC).map { |address| "#{address}/#{address.include?(":") ? 64 : 24}" }
    @host.connect(@neighbour, addresses, addresses.map { |address| address.sub("1/", "2/") })
  end

  def test_bare_serve_is_out_of_a_neighbours_reach
    listen
    assert_equal 200, ask("127.0.0.1").status
    assert_match(/connect/i, curl(@neighbour, "http://10.9.0.1:9090/healthz").stderr)
  end

  def test_a_neighbour_gets_a_profile_under_any_name_for_the_host
    listen("--listen", ":9090", target: start_target("busy.rb"))
    samples = Patience.wait_for("a sample") do
      reply = fetch(@neighbour, "http://web7.example:9090/profile?seconds=0.3",
                    "--resolve", "web7.example:9090:10.9.0.1")
      Pprof.new(reply.body).samples.then { |found| found if found.total > 10 }
    end
    assert_busy_in "Acme::Billing::Invoice#total", samples
  end

  def test_by_default_only_loopback_and_private_addresses_are_answered
    listen("--listen", ":9090")
    assert_equal LOOPBACK + PRIVATE, answered
    %w[/profile /debug/pprof/profile /metrics /healthz /nowhere].each do |path|
      assert_refused 403, /\A198\.51\.100\.2 .*--allow/, ask("198.51.100.1", path)
    end
    assert_refused 403, /\A2001:db8::2 /, ask("2001:db8::1", "/processes", "-H", "X-Forwarded-For: 127.0.0.1")
  end

  def test_an_ipv4_socket_has_the_same_default
    listen("--listen", "0.0.0.0:9090")
    assert_equal %w[127.0.0.1 10.9.0.1], answered(%w[127.0.0.1 10.9.0.1 198.51.100.1])
  end

  def test_allow_replaces_the_default_but_spares_a_local_probe
    listen("--listen", ":9090", "--allow", "198.51.100.0/30", "--allow", "fd00:9::2",
           env: { "RBLOUPE_ALLOW" => "0.0.0.0/0" })
    assert_equal %w[fd00:9::1 198.51.100.1], answered
    assert_equal [200, 403], %w[127.0.0.1 10.9.0.1].map { |address| ask(address, "/healthz").status }
  end

  def test_the_variable_takes_a_list
    listen(env: { "RBLOUPE_LISTEN" => ":9090", "RBLOUPE_ALLOW" => "Loopback, 2001:db8::/32" })
    assert_equal LOOPBACK + ["2001:db8::1"], answered
  end

  def test_a_token_guards_all_but_healthz
    File.write(scratch("token"), "\uFEFF#{TOKEN}\r\n")
    daemon = listen("--listen", ":9090", env: { "RBLOUPE_TOKEN_FILE" => "token" })
    %w[/profile /debug/pprof/profile /processes /snapshot /metrics /].product(%w[127.0.0.1 10.9.0.1]) do |path, address|
      assert_refused 401, /token is required/, ask(address, path)
    end
    assert_match(/^WWW-Authenticate: Basic /, ask("10.9.0.1").headers)
    assert_equal 200, ask("10.9.0.1", "/healthz").status

    [["--oauth2-bearer", TOKEN], ["--user", "anyone:#{TOKEN}"], ["--user", ":#{TOKEN}"]].each do |flag, secret|
      assert_equal 200, ask("10.9.0.1", "/processes", flag, secret).status
      assert_refused 401, /not the one/, ask("10.9.0.1", "/processes", flag, secret.chop)
    end
    [TOKEN, "Token #{TOKEN}"].each do |value|
      assert_refused 401, /as a bearer token/, ask("10.9.0.1", "/processes", "-H", "Authorization: #{value}")
    end
    assert_refused 403, /--allow/, ask("198.51.100.1", "/processes", "--oauth2-bearer", TOKEN)
    refute_includes daemon.stderr, TOKEN
  end

  def test_https
    make_certificate("a")
    daemon = listen("--listen", ":9090", "--tls-cert", "a.crt", env: { "RBLOUPE_TLS_KEY" => "a.key" })
    assert_includes daemon.stderr, "listening on https://"
    { @neighbour => "10.9.0.1", @host => "127.0.0.1" }.each do |client, address|
      reply = fetch(client, "https://web7.example:9090/profile?seconds=0.1", "--cacert", "a.crt",
                    "--resolve", "web7.example:9090:#{address}")
      assert_equal %w[samples/count cpu/nanoseconds], Pprof.new(reply.body).sample_types
    end
    assert_refused 403, /--allow/, fetch(@neighbour, "https://198.51.100.1:9090/processes", "--insecure")
    refute_predicate curl(@neighbour, "http://10.9.0.1:9090/processes").status, :success?
  end

  def test_a_name_rebound_to_loopback_is_refused
    listen("--listen", ":9090", "--allow-host", "Profiles.Example")
    own_name = Socket.gethostname
    LOOPBACK.each do |address|
      ["other.example:9090", "localhost.other.example", "127.0.0.1.other.example", "#{own_name}.other.example",
       "sub.profiles.example"].each do |name|
        assert_refused 403, /#{name}.*--allow-host/, ask(address, "/processes", "-H", "Host: #{name}")
      end
    end
    # A forwarded port arrives under the number that it has at the other end.
    ["localhost:8001", "LOCALHOST.", "[::1]:1234", "10.9.0.1:9090", own_name, "profiles.example:443"].each do |name|
      assert_equal 200, ask("127.0.0.1", "/processes", "-H", "Host: #{name}").status, name
    end
  end

  def test_a_browser_is_refused_under_a_rebound_name_whatever_its_page_sends
    skip "a browser's requests need chromium" unless which("chromium")
    listen("--listen", ":9090", "--allow-host", "profiles.example")
    start(*@neighbour.prefix, *ruby_command("rebinding_site.rb", "10.9.0.1", 9090, ruby: [RbConfig.ruby])).next_report
    { "other.example" => 403, "profiles.example" => 200 }.each do |name, status|
      statuses = statuses_seen_by_page(name)
      assert_equal statuses.transform_values { status }, statuses
    end
  end

  def test_only_browsers_need_a_known_name
    listen("--listen", ":9090")
    own_name = Socket.gethostname
    { ["User-Agent: Go-http-client/1.1", "Accept-Encoding: gzip"] => 200,
      ["User-Agent: python-requests/2.28", "Accept-Encoding: gzip, deflate", "Connection: keep-alive"] => 200,
      ["User-Agent: node", "Accept-Language: *", "Sec-Fetch-Mode: cors"] => 200,
      ["User-Agent: node", "Accept-Language: *"] => 403,
      ["Accept-Language;"] => 403,
      ["User-Agent: Mozilla/5.0"] => 403,
      ["Sec-Fetch-Site: same-origin", "Sec-Fetch-Mode: cors"] => 403 }.each do |headers, status|
      statuses = ["web7.example", own_name, "10.9.0.1"].map do |name|
        ask("10.9.0.1", "/processes", *["Host: #{name}:9090", *headers].flat_map { |header| ["-H", header] }).status
      end
      assert_equal [status, 200, 200], statuses, headers
    end
  end

  def test_a_page_from_another_origin_is_refused_and_our_own_is_not
    listen
    { ["Origin: http://other.example"] => 403,
      ["Origin: http://127.0.0.1:3000"] => 403,
      ["Origin: null"] => 403,
      ["Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: script"] => 403,
      ["Sec-Fetch-Site: same-site", "Sec-Fetch-Dest: iframe"] => 403,
      ["Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"] => 200,
      ["Sec-Fetch-Site: none"] => 200,
      ["Origin: http://127.0.0.1:9090"] => 200,
      ["Origin: http://localhost:8001", "Sec-Fetch-Site: same-origin"] => 200 }.each do |headers, status|
      reply = ask("127.0.0.1", "/processes", *headers.flat_map { |header| ["-H", header] })
      assert_equal status, reply.status, headers
      refute_match(/^Access-Control-/i, reply.headers)
      assert_match(/^Cross-Origin-Resource-Policy: same-origin/, reply.headers)
    end
  end

  def test_a_bad_setting_is_named_before_the_command_runs
    %w[a b].each { |name| make_certificate(name) }
    finish!(*%w[openssl pkey -in a.key -aes128 -passout pass:secret -out locked.key])
    finish!(*%w[openssl x509 -in a.crt -outform der -out a.der])
    File.write(scratch("empty"), "\n")
    File.write(scratch("cut.crt"), File.readlines(scratch("a.crt")).values_at(0, 1, -1).join)
    # GnuTLS 3.7 leaks a certificate that it cannot parse.
    File.write(scratch("leaks"), "leak:libgnutls\n")
    env = { "LSAN_OPTIONS" => "suppressions=#{scratch("leaks")}:print_suppressions=0" }
    { %w[--allow 10.0.0.0/33] => /--allow: .*0 to 32/,
      ["--allow", ""] => /--allow: '' is not an address/,
      %w[--allow-host http://a.example] => /--allow-host: .*no scheme/,
      %w[--token-file absent] => /--token-file: .*'absent': No such file/,
      %w[--token-file empty] => /--token-file: 'empty' is empty/,
      %w[--tls-cert a.crt] => /--tls-key is missing/,
      %w[--tls-key a.key] => /--tls-cert is missing/,
      %w[--tls-cert a.crt --tls-key absent] => /--tls-key: .*No such file/,
      %w[--tls-cert a.key --tls-key a.crt] => /--tls-cert: 'a.key' .*wrong file/,
      %w[--tls-cert a.der --tls-key a.key] => /--tls-cert: 'a.der' is binary/,
      %w[--tls-cert cut.crt --tls-key a.key] => /'cut.crt'.*certificate/,
      %w[--tls-cert a.crt --tls-key locked.key] => /passphrase/,
      %w[--tls-cert a.crt --tls-key b.key] => /do not match/ }.each do |flags, cause|
      daemon = finish(*@host.prefix, RBLOUPE, "serve", *flags, "--", "touch", "ran", env: env)
      assert_exit 2, daemon
      assert_match(/\Arbloupe: .*#{cause}.*\n\z/, daemon.stderr)
    end
    refute_path_exists scratch("ran")
  end

  private

  def listen(*flags, target: start_target("idle.rb"), env: {})
    start(*@host.prefix, RBLOUPE, "serve", "--pid", target.pid, *flags, env: env).tap do |child|
      daemons << Served.new(child)
      child.wait_for("listening line") { child.stderr.include?("listening on") }
    end
  end

  # By each way of asking that the site's page tries.
  def statuses_seen_by_page(name)
    page = finish!(*@neighbour.prefix, "chromium", *Browser::FLAGS, "--no-sandbox", "--user-data-dir=#{scratch(name)}",
                   "--host-resolver-rules=MAP #{name} 127.0.0.1, MAP * ~NOTFOUND", "--virtual-time-budget=60000",
                   "--dump-dom", "http://#{name}:9090/", env: { "HOME" => scratch, "TMPDIR" => scratch }).stdout
    JSON.parse(page[%r{<body>(\{.+\})</body>}, 1] || flunk(page))
  end

  def make_certificate(name)
    skip "a certificate needs openssl" unless which("openssl")
    finish!(*%W[openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test
                -addext subjectAltName=DNS:web7.example -keyout #{name}.key -out #{name}.crt])
  end

  def curl(client, url, *options)
    finish(*client.prefix, *%w[curl --disable --silent --show-error --globoff --include --noproxy *], *options, url)
  end

  def fetch(client, url, *options)
    child = curl(client, url, *options)
    assert_exit 0, child
    headers, body = child.stdout.b.split("\r\n\r\n", 2)
    Reply.new(headers[/ (\d+)/, 1].to_i, headers, body)
  end

  # The neighbour asks from its own address in the same subnet.
  def ask(address, path = "/processes", *options)
    fetch(LOOPBACK.include?(address) ? @host : @neighbour,
          "http://#{address.include?(":") ? "[#{address}]" : address}:9090#{path}", *options)
  end

  def answered(addresses = LOOPBACK + PRIVATE + PUBLIC) = addresses.select { |address| ask(address).status == 200 }

  def assert_refused(status, cause, reply)
    assert_equal [status, 1], [reply.status, reply.body.lines.size], reply.body
    assert_match cause, reply.body
  end
end
