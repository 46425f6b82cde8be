require_relative "helper"
require_relative "support/growing"

# What rss and retained do whatever the Ruby. rubies/ has the rest.
class GrowthTest < EndToEndTest
  include Growing

  def test_memory_that_is_given_back_does_not_lead_over_a_leak
    target = start_leaking
    profile, leaked = record_rss(target) { ask(target, "leak_among_churn", 12) }

    assert_resident leaked, profile.samples, "slow_leak"
    assert_operator bytes(profile.samples.through(/#(remap|refill)/)), :<, leaked / 10, profile.samples.to_s
    assert_match(/keep giving theirs back/, profile.comments.join)
  end

  def test_a_loop_does_not_keep_step_and_growth_without_faults_is_not_observed
    target = start_leaking
    profile, (grown, populated) = record_rss(target) { [ask(target, "in_step", 1600), ask(target, "without_faults")] }

    grown.each { |name, size| assert_resident size, profile.samples, name }
    assert_in_delta populated, bytes(profile.samples.through("(not observed)")),
                    sampling_error(grown.values.sum, RSS_SAMPLE_BYTES)
  end

  def test_a_forks_copies_count_and_faults_that_copy_nothing_do_not
    target = start_leaking
    ask(target, "prepare_fork")
    alone, = record_rss(target) { [ask(target, "idle"), ask(target, "write_after_fork")] }
    forked, child = record_rss(target) { ask(target, "copy_in_fork") }

    assert_equal 0, bytes(made_by(alone.samples, "overwrite"))
    assert_resident child["overwrite"], forked.samples.labelled("pid", child["pid"]).labelled("cause", "copy"), "overwrite"
  end

  def test_a_command_is_counted_as_it_was_before_its_exit_and_its_file_keeps_its_type
    need_source("alloc")
    { "rss" => "rss.rb", "retained" => "retained.rb" }.each do |type, program|
      path = scratch("#{type}.pprof")
      finish!(RBLOUPE, "record", "--type", type, "--file", path, "--", *ruby_command("probes/#{program}", "leak_among_garbage", "500"))
      samples = Pprof.read(path).samples

      assert_operator bytes(made_by(samples, "keep")), :>, 4 * bytes(made_by(samples, "churn")), samples.to_s
      assert_match(/\A#{type}: /, finish!(RBLOUPE, "report", "--type", type, path).stdout)
    end
  end

  def test_history_and_requests_have_both_and_filter_by_cause_and_class
    need_source("alloc")
    target = start_probed("retained")
    daemon = serve(target, flags: ["--always", "rss,retained", *UNLIMITED])
    assert_equal %w[faults uprobe], daemon.await(target.pid)["sources"].values_at("rss", "retained")
    ProbeSites.new(target.pid).await_probes(daemon.child)
    ask(target, "leak_among_garbage", 500)
    3.times { ask(target, "collect") }
    objects, size = ask(target, "account").fetch("keep")
    kept = ->(query) { made_by(daemon.profile("last=1m&#{query}").samples, "keep") }

    assert_empty daemon.profile("type=retained&seconds=0.2").samples.through("Object#keep").to_a
    Patience.wait_for("the leak to reach history") do
      kept["type=retained&class=String"].total > objects - sampling_error(objects, 1638) &&
        bytes(kept["type=rss&cause=new"]) > 0.7 * size
    end
    assert_operator kept["type=retained"].total, :<, objects + sampling_error(objects, 1638)
    assert_equal [0, 0], [kept["type=retained&class=Hash"].total, kept["type=rss&cause=copy"].total]
  end
end
