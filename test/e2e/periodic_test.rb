require_relative "helper"
require_relative "support/timing"

# A program whose rhythm is the sampler's own. test/unit/timer_periods_test.c has the slow rhythms and rates.
class PeriodicTest < EndToEndTest
  include Timing

  { 99 => 1.5, 250 => 0.6, 999 => 0.3 }.each do |rate, seconds|
    define_method("test_a_loop_at_a_rate_of_#{rate}_gets_its_own_shares") do
      assert_cpu_shares(*record("--rate", rate, "--", *ruby_command("periodic.rb", "halves", rate, seconds)))
    end
  end

  # Each job is half a period long, and comes every tenth period.
  def test_equal_jobs_get_equal_shares
    assert_cpu_shares(*record("--rate", 500, "--", *ruby_command("periodic.rb", "jobs", 50, 1)))
  end

  # Ticks are a half to one and a half periods apart. Being unequal, they count for 12/13 as many equal ones;
  # half leaves room for ticks that come late.
  def test_a_loop_at_the_rate_of_wall_ticks_gets_its_own_shares
    profile, recorder = record("--type", "wall", "--", *ruby_command("periodic.rb", "halves", 99, 2))
    spent = recorder.next_report.fetch("wall")
    first, second = spent.keys.map { |name| profile.samples.through("Object##{name}").seconds }
    ticks = ((first + second) * 99 / 2).round

    assert_operator ticks, :>=, 90
    assert_includes Binomial.range(ticks, spent.values.first / spent.values.sum), (ticks * first / (first + second)).round
  end

  private

  def assert_cpu_shares(profile, recorder)
    spent = recorder.next_report.fetch("cpu")
    parts = spent.to_h { |name, _| [name, profile.samples.through("Object##{name}")] }
    whole = parts.values.sum(Samples.new)
    note "samples: #{parts.values.map(&:total).join(", ")}"
    spent.each { |name, seconds| assert_share seconds / spent.values.sum, parts[name], whole, charged: spent.values.sum }
  end
end
