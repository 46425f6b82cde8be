require_relative "helper"
require_relative "support/hanging_mount"

# Where a process's `version` comes from.
class VersionTest < EndToEndTest
  # It runs each line that it is told, and is busy meanwhile.
  SCRIPT = <<~RUBY.freeze
    $stdout.sync = true
    def work = loop { 10_000.times {}.then { sleep 0.005 } }
    Thread.new { work }
    puts 1
    $stdin.each_line { |line| puts eval(line) }
  RUBY

  def test_the_sources_have_an_order
    variables = { "RBLOUPE_SERVICE_VERSION" => "1", "DD_VERSION" => "2", "OTEL_RESOURCE_ATTRIBUTES" => "service.version=3",
                  "KAMAL_VERSION" => "4" }
    release = make_release("a", "5\n")

    assert_equal %w[1 2 3 4 5], versions_of((0..4).map { start_app(env: variables.drop(_1).to_h, chdir: release) })
  end

  def test_variables_as_people_write_them
    long = "team=#{"x" * 3000},my.service.version=no, service.version = v1%2B2 ,secret=hunter2"
    cases = { { "DD_VERSION" => %( "v1" \r) } => "v1", { "DD_VERSION" => " ", "KAMAL_VERSION" => "v2" } => "v2",
              { "OTEL_RESOURCE_ATTRIBUTES" => long } => "v1+2", { "OTEL_RESOURCE_ATTRIBUTES" => "a=b,service.version" } => nil,
              { "OTEL_RESOURCE_ATTRIBUTES" => '"service.version=100%"' } => "100%" }

    assert_equal cases.values, versions_of(cases.keys.map { start_app(env: _1) })
  end

  def test_files_as_editors_save_them_and_as_a_target_may_plant_them
    saved = ["\uFEFFabc\r\n", "\n  abc \t\nsecond line\n", "\uFEFFabc\r\n".encode("UTF-16LE")]
    releases = [*saved, "", "\xFF\x00".b, "x" * 100_000].each_with_index.map { |text, i| make_release(i, text) }
    File.write(scratch("secret"), "hunter2")
    releases << make_release("link", nil).tap { File.symlink(scratch("secret"), "#{_1}/REVISION") }
    releases << make_release("pipe", nil).tap { File.mkfifo("#{_1}/REVISION") }

    assert_equal (["abc"] * 3) + ([nil] * 5), versions_of(releases.map { start_app(chdir: _1) })
  end

  def test_the_release_is_the_one_that_runs_and_forks_follow
    old, new = %w[old new].map { make_release(_1, _1) }
    File.symlink(old, current = scratch("current"))
    master = start_app(chdir: current)
    stray = start_app(env: { "BUNDLE_GEMFILE" => "#{current}/Gemfile" })
    FileUtils.ln_s(new, "#{current}.next").then { File.rename("#{current}.next", current) }
    daemon = serve(master, stray).tap { _1.await(master.pid) }
    File.write("#{old}/REVISION", "rewritten")
    worker = run_in(master, "fork { Dir.chdir('/'); work }")
    restarted = run_in(master, "fork { Dir.chdir('#{current}'); work }")

    Patience.wait_for("the new release") { daemon.await(restarted)["version"] == "new" }
    assert_equal({ master.pid => ["old"], worker => ["old"], restarted => ["new"], stray.pid => [nil] },
                 daemon.profile("seconds=0.5").samples.by_label("pid").to_h { |pid, samples| [pid.to_i, samples.label_values("version")] })
  end

  def test_the_apps_root_is_seen_through_the_processs_own_mounts
    outside, inside = %w[outside inside].map { make_release(_1, _1) }
    enter = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"', inside, outside]
    targets = { start_app(env: { "BUNDLE_GEMFILE" => "#{outside}/Gemfile" }, prefix: enter) => "inside",
                start_app(script: "#{outside}/bin/jobs") => "outside" }
    daemon = serve(*targets.keys)

    targets.each { |app, version| assert_equal version, Patience.wait_for("a version") { daemon.await(app.pid)["version"] } }
  end

  def test_a_directory_that_hangs_costs_only_the_version
    HangingMount.obstacle&.then { skip _1 }
    mount = HangingMount.new(self)
    target = start_app(chdir: File.dirname(mount.add("REVISION", "abc")))
    mount.hang
    daemon = serve(target)
    mount.await_caller

    assert_nil daemon.await(target.pid)["version"]
    assert_busy_in "Object#work", daemon.profile("seconds=0.3").samples
  ensure
    mount&.release
  end

  def test_under_kamal_the_service_outlasts_a_deploy
    kamal = ->(version) { { "KAMAL_CONTAINER_NAME" => "shop-web-staging-#{version}", "KAMAL_VERSION" => version } }
    targets = [kamal["1a2b"], kamal["3c4d_uncommitted_5e-6f"], kamal["1a2b"].merge("DD_SERVICE" => "own")].map { start_app(env: _1) }
    daemon = serve(*targets)

    assert_equal %w[shop-web-staging shop-web-staging own], targets.map { daemon.await(_1.pid)["service"] }
  end

  private

  def make_release(name, revision)
    scratch("releases/#{name}").tap do |path|
      FileUtils.mkdir_p("#{path}/bin")
      File.binwrite("#{path}/REVISION", revision) if revision
    end
  end

  def start_app(script: scratch("app.rb"), prefix: [], **options)
    File.write(script, SCRIPT)
    start(*prefix, *RUBY, "--disable-gems", script, **options).tap(&:next_report)
  end

  def run_in(target, code) = target.tap { _1.tell(code) }.next_report

  def versions_of(targets)
    daemon = serve(*targets)
    targets.map { daemon.await(_1.pid)["version"] }
  end
end
