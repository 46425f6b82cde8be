require_relative "helper"

# Workers that were forked from a master with 50,000 methods, none of which is ever freed.
class LargeAppTest < EndToEndTest
  WORKERS = 8
  MAX_UNNAMED = 0.005

  def test_forks_of_a_large_app_are_named_from_cold
    master = start_target("large_app.rb", WORKERS)
    daemon = serve(master, rate: 999)
    daemon.await(master.pid)
    master.tell("go")
    master.next_report
    # In pprof, so many stacks are too slow for the tests' own reader.
    stacks = daemon.get("/profile?seconds=3&format=collapsed").tap(&:value).body.lines

    assert_operator total(stacks.grep(/K\d+\.m\d+/)), :>=, 1 / MAX_UNNAMED, "too few samples to judge by"
    assert_operator total(stacks.grep(/\(unknown\)/)), :<, MAX_UNNAMED * total(stacks), "unnamed of #{total(stacks)}"
    metrics = daemon.metrics
    unnamed = metrics.select { |name, _| name.start_with?("rbloupe_samples_unnamed_total") }
    assert_operator unnamed.values.sum, :<, MAX_UNNAMED * metrics.fetch("rbloupe_samples_total"), unnamed.to_s
    assert_equal 0, unnamed.fetch('rbloupe_samples_unnamed_total{reason="code_gone"}')
  end

  private

  def total(stacks) = stacks.sum { |line| Integer(line.rpartition(" ").last) }
end
