require_relative "case_helper"

# The kernel sends a stack that it has seen before as a key and a leaf.
class RecurringTest < CaseTest
  TURNS = ["<main>", ["Array#each"], "block in <main>", *["Loop#turn"] * 9].freeze
  NAMES = { red: "Loop#red", blue: "Loop#blue", first_line: "Loop#lines", second_line: "Loop#lines",
            clause: "Loop#rescuing", early: "Loop#early", later: "Loop#later",
            **%i[each_key each_value].to_h do |key|
              [key, ["Loop#c_methods", ["Array#each"], "block in Loop#c_methods", ["Hash##{key}"], "block (2 levels) in Loop#c_methods"]]
            end }.freeze

  def test_stacks_that_differ_in_one_thing_stay_apart
    target = start_target("cases/recurring.rb")
    daemon = serve(target, rate: RATE).tap { _1.await(target.pid) }
    target.tell("go")
    ledger = target.next_report
    samples = daemon.profile("last=1m").samples

    assert_stacks NAMES.transform_values { |names| [*TURNS, *names] }, ledger, samples
    assert_equal ["Object#work", "block in Loop#rescuing"],
                 samples.through("Loop#rescuing").max_by(&:count).frames.last(2).map(&:name)
    assert_operator daemon.metrics.fetch("rbloupe_samples_recognised_total"), :>, 0
    note "#{daemon.metrics.fetch("rbloupe_samples_recognised_total").round} of #{samples.total} were recognised"
  end
end
