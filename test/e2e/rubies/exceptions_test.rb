require_relative "../helper"
require_relative "../support/probing"

class ExceptionsTest < EndToEndTest
  include Probing

  def test_each_type_has_the_source_that_the_build_allows_and_the_others_are_refused
    target = start_probed("exceptions")
    daemon = serve(target, flags: ["--allow-call-probes"])
    entry = daemon.await(target.pid)
    sources = Probing.sources(self)

    assert_equal sources, entry["sources"].slice(*TYPES)
    assert_equal sources.keys.sort, (entry["types"] & TYPES).sort
    assert_equal (TYPES - sources.keys).sort, entry.fetch("unavailable", {}).keys.sort
    (TYPES - sources.keys).each do |type|
      reply = daemon.get("/profile?type=#{type}&seconds=0.1")
      assert_equal "422", reply.code, type
      assert_includes reply.body, entry["unavailable"][type]
    end
  end

  def test_at_an_ordinary_rate_each_is_counted_with_its_class_and_line
    profile = assert_rubys_counts("assorted 20 3000")

    assert_equal %w[exceptions/count], profile.sample_types
    assert_empty profile.comments
    assert_equal 20, profile.samples.through("Kernel#Integer").labelled("class", "ArgumentError").total
  end

  def test_threads_keep_their_own
    assert_rubys_counts("threaded 200", *UNLIMITED) # few enough for the ring to hold them all
  end

  private

  def assert_rubys_counts(request, *flags)
    need_source("exceptions")
    target = start_probed("exceptions")
    profile, rescued = record_during("exceptions", target, *flags) { ask(target, request) }

    rubys = rescued.to_h.transform_keys { |thread, method, line, name| [thread, method, line, name || "(anonymous)"] }
    ours = counts_by(profile.samples) do |sample|
      raiser = sample.frames.reverse.find { |frame| frame.file != "<cfunc>" }
      [sample.labels["thread"]&.then { |name| name unless name == "main" }, raiser&.name, raiser&.line, sample.labels["class"]]
    end
    assert_equal rubys.sort_by(&:to_s), ours.sort_by(&:to_s)
    profile
  end
end
