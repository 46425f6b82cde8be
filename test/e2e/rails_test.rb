require_relative "helper"
require_relative "support/backtrace"
require_relative "support/go_pprof"
require_relative "support/rails_app"
require_relative "support/timing"

class RailsTest < EndToEndTest
  include GoPprof
  include Timing

  EXPECTED = [/\APostsController#index\z/, /\AActiveRecord::Relation#/,
              /\ASQLite3::Statement#step\z/, /\AArray#each\z/].freeze

  def test_both_workers_have_whole_named_stacks
    app, daemon = loaded_app
    samples = Samples.new
    Patience.wait_for("5,000 samples") { (samples += daemon.profile("seconds=4").samples).total >= 5000 }
    unknown = samples.through("(unknown)")
    rootless = without_root(samples, app)
    note format("of %d samples, %.2f%% hold an (unknown) and %.2f%% miss their root", samples.total,
                100.0 * unknown.total / samples.total, 100.0 * rootless.total / samples.total)

    app.workers.each { |pid| assert_worker samples.labelled("pid", pid) }
    assert_one_template_name(app.workers.map { |pid| samples.labelled("pid", pid) })
    assert_operator unknown.total, :<, 0.005 * samples.total, unknown.to_s
    assert_operator rootless.total, :<=, 0.001 * samples.total, rootless.to_s
  end

  def test_go_tool_pprof_reads_the_url
    need_go_pprof
    app, daemon = loaded_app
    top = go_pprof("-top", "-nodefraction=0", daemon.url("/profile?seconds=3"))
    assert_exit 0, top
    refute_match(/symboliz/i, top.stderr)
    saved = top.stderr[/Saved profile in (.*)/, 1]

    app.workers.each do |pid|
      table = go_pprof("-top", "-nodefraction=0", "-tagfocus=pid=^#{pid}$", saved).stdout
      names = table.scan(/% +(?:::)?([^%\n]+)$/).flatten
      EXPECTED.each { |pattern| assert names.any?(pattern), "no #{pattern} for #{pid} in\n#{table}" }
    end
  end

  def test_reloaded_code_has_the_lines_of_its_own_edition
    RailsApp.obstacle(self)&.then { |reason| skip reason }
    profile, recorder = record("--rate", 1999, "--", RbConfig.ruby, fixture("rails/reloading.rb"))
    editions = recorder.next_report
    working = profile.samples.through("Object#work")
    seconds = editions.values.sum { |edition| edition["seconds"] }
    by_edition = editions.keys.map { |n| working.through("Object#request_#{n}") }

    editions.values.zip(by_edition) do |edition, samples|
      assert_share edition["seconds"] / seconds, samples, working, charged: seconds
      rubys = edition["backtrace"].last.drop(1)
      callers = samples.map { |sample| sample.frames[sample.names.index("Object#work") - 1].to_a }
      assert_equal [["Report#total", *rubys]], callers.uniq
    end
    labels = editions.values.flat_map { |edition| edition["backtrace"].map(&:first).grep(/_html_erb/) }
    assert_equal editions.size, labels.uniq.size, "Rails should name the template anew each time"
    assert_one_template_name by_edition
  end

  private

  def assert_one_template_name(groups)
    names = groups.map do |samples|
      rendering = samples.where { |sample| !sample.has?("ActionView::Template#compile") }
      frames = rendering.flat_map(&:frames).select { |frame| frame.file.end_with?("index.html.erb") }
      frames.map { |frame| frame.name.sub(/\Ablock .*?in /, "") }.uniq
    end
    assert_equal 1, names.uniq.size, names.to_s
    assert_match(/\A\w+_index_html_erb\z/, names.first.join(" "))
  end

  def loaded_app
    RailsApp.obstacle(self)&.then { |reason| skip reason }
    app = RailsApp.new(self)
    daemon = serve(app.master, rate: 999)
    app.workers.each { |pid| daemon.await(pid) }
    app.start_load(2 * Patience::LIMIT)
    [app, daemon]
  end

  def assert_worker(samples)
    EXPECTED.each { |name| assert samples.through(name).any?, "no #{name} in #{samples}" }
    assert_match(/\Apuma: cluster worker [01]/, samples.label_values("process").first)
    assert samples.through("PostsController#index").label_values("thread").all?(/\Apuma /)
  end

  def without_root(samples, app)
    bare = ->(label, file) { [*Backtrace::LABEL.match(label).captures, file] }
    roots = JSON.parse(app.get("/roots")).map { |root| bare.call(*root) }
    workers = app.workers
    samples.where do |sample|
      root = sample.frames.first
      workers.include?(sample.labels["pid"].to_i) && !roots.include?(bare.call(root.name, root.file))
    end
  end
end
