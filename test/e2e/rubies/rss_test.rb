require_relative "../helper"
require_relative "../support/growing"

class RssTest < EndToEndTest
  include Growing

  def test_a_leak_among_garbage_leads = assert_leak_leads({})
  def test_a_leak_among_garbage_leads_with_jemalloc = assert_leak_leads(jemalloc_env)

  def test_each_way_to_grow_has_its_bytes_its_caller_and_its_cause
    File.binwrite(scratch("mapped"), "x" * (32 << 20))
    target = start_leaking("MAPPED" => scratch("mapped"))
    profile, grown = record_rss(target) { ask(target, "every_way") }
    samples = profile.samples

    assert_equal %w[faults/count resident/bytes], profile.sample_types
    grown.each do |name, size|
      assert_resident size, samples, name
      assert_resident size, samples.labelled("cause", name == "in_file" ? "file" : "new"), name
    end
    assert_resident grown["in_extension"], samples.through("Leaking.leak"), "in_extension"
    note(grown.map { |name, size| "#{name} #{100 * bytes(made_by(samples, name)) / size}%" }.join(", "))
  end

  private

  def assert_leak_leads(env)
    target = start_probed("rss", env: env)
    profile, kept = record_rss(target) { ask(target, "leak_among_garbage", 700) }

    assert_resident kept["keep"], profile.samples, "keep"
    assert_operator bytes(made_by(profile.samples, "keep")), :>, 0.85 * bytes(profile.samples), profile.samples.to_s
    note "keep has #{100 * bytes(made_by(profile.samples, "keep")) / kept["keep"]}% of its bytes, " \
         "and churn #{bytes(made_by(profile.samples, "churn"))}"
  end
end
