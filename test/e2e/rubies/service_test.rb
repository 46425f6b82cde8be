require_relative "../helper"

# A service is named by the environment, and nothing else of that or of the arguments may get out.
class ServiceTest < EndToEndTest
  SECRET = "hunter2".freeze
  ROUTES = %w[/processes /metrics /profile?seconds=0.1&format=collapsed /profile?seconds=0.1
              /debug/pprof/profile?seconds=0.1].freeze
  ENVIRONMENT = { "DATABASE_URL" => "postgres://app:#{SECRET}@db", "RBLOUPE_SERVICE_KEY" => SECRET }.freeze

  def test_the_variables_have_an_order
    names = { "RBLOUPE_SERVICE" => "first", "OTEL_SERVICE_NAME" => "second", "DD_SERVICE" => "third" }
    targets = [names, names.merge("RBLOUPE_SERVICE" => ""), names.slice("DD_SERVICE")].map do |env|
      start_script("", env: env)
    end

    assert_equal names.values, services_of(*targets)
  end

  def test_a_long_title_does_not_hide_the_variable_and_the_program_may_set_it
    titled = start_script('$0 = "worker " * 400', env: { "OTEL_SERVICE_NAME" => "billing" })
    late = start_script('ENV["DD_SERVICE"] = "mailer"')

    refute_includes File.binread("/proc/#{titled.pid}/environ"), "billing"
    assert_equal %w[billing mailer], services_of(titled, late)
  end

  def test_no_secret_reaches_a_reply
    targets = [
      start_script("", "--token=#{SECRET}", SECRET),
      start_script('Process.setproctitle("#{$0} #{ARGV.join(" ")}")', SECRET),
      start_script('$0 = "web master -k #{ARGV[0]}"', SECRET),
      start_script('$0 = "web (tcp://app:#{ARGV[0]}@db)"', SECRET),
      start_script('$0 = "web\t-k\t#{ARGV[0]}"', SECRET),
      start_script('$0 = "web worker[--token #{ARGV[0]}]"', SECRET),
      start(*RUBY, "--disable-gems", "-I#{SECRET}", "-e", "key = '#{SECRET}'; puts 1; $stdout.flush; loop {}",
            env: ENVIRONMENT).tap(&:next_report)
    ]

    assert_equal ["job.rb", "job.rb", "web master", "web", "web", "web"], assert_no_secret(*targets).first(6)
  end

  def test_a_later_title_is_cut_before_an_argument
    target = start_script('puts 0; $stdout.flush; $stdin.gets; $0 = ["web", "master", *ARGV].join(" ")', SECRET)
    daemon = serve(target).tap { |server| server.await(target.pid) }
    target.tell("retitle")
    target.next_report

    assert_equal "web master", daemon.process(target.pid)["process"]
  end

  def test_no_secret_reaches_a_reply_under_bundler
    bundler = finish(*RUBY, "-e", 'print Gem.bin_path("bundler", "bundle")').stdout
    skip "this Ruby has no Bundler" unless File.file?(bundler)
    File.write(scratch("Gemfile"), "")
    script = write_script("")
    targets = [script, File.basename(script)].map do |command|
      start(*RUBY, bundler, "exec", command, SECRET, "--token=#{SECRET}", env: ENVIRONMENT).tap(&:next_report)
    end

    targets.each { |target| assert_match(/\A\S*job.rb #{SECRET}/, File.binread("/proc/#{target.pid}/cmdline")) }
    assert_equal %w[job.rb job.rb], assert_no_secret(*targets)
  end

  private

  def write_script(code)
    scratch("job.rb").tap do |path|
      File.write(path, "#!/usr/bin/env ruby\n#{code}\nputs 1\n$stdout.flush\nloop {}\n", perm: 0o755)
    end
  end

  def start_script(code, *arguments, env: {})
    start(*RUBY, "--disable-gems", write_script(code), *arguments, env: ENVIRONMENT.merge(env)).tap(&:next_report)
  end

  def services_of(*targets)
    daemon = serve(*targets)
    targets.map { |target| daemon.await(target.pid)["service"] }
  end

  # Returns their `process` labels.
  def assert_no_secret(*targets)
    daemon = serve(*targets)
    titles = targets.map { |target| daemon.await(target.pid)["process"] }
    ROUTES.each do |route|
      reply = daemon.get(route)
      assert_equal "200", reply.code
      refute_includes reply.body.b.start_with?("\x1f\x8b".b) ? Zlib.gunzip(reply.body) : reply.body.b, SECRET
    end
    refute_includes finish(RBLOUPE, "doctor", "--pid", targets.first.pid).stdout + daemon.child.stderr, SECRET
    titles
  end
end
