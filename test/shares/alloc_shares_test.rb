require_relative "../e2e/helper"
require_relative "../e2e/support/probing"
require_relative "../e2e/support/rails_app"

# Whether alloc's shares are right over long and repeated recordings, with default settings.
class AllocSharesTest < EndToEndTest
  include Probing

  SECONDS = 30
  RECORDINGS = 20

  def test_rails_at_a_light_load = assert_rails_shares(5)
  def test_rails_at_full_load = assert_rails_shares(100)

  { "in_turn" => 500_000, "nested" => 50_000, "sometimes_in_turn" => 25_000, "bursts" => 8, "phases" => 500_000 }.each do |workload, size|
    define_method("test_short_recordings_of_#{workload}_have_no_bias") do
      rubys = nil
      runs = Array.new(RECORDINGS) do
        target = start_probed("rhythms")
        profile, rubys = record_during("alloc", target) { ask(target, workload, size) }
        target.signal("KILL")
        percents(counts_by(profile.samples) { |sample| rubys.keys.find { sample.has?("Object##{_1}") } })
      end
      mean = runs.flat_map(&:keys).uniq.to_h { |key| [key, runs.sum { _1.fetch(key, 0) }] }
      worst = runs.map { assert_shares_within(100, rubys, _1) }.max
      note "#{workload}: the mean is within #{assert_shares_within(2, rubys, mean)} points, and the worst within #{worst}"
    end
  end

  private

  def percents(counts) = counts.transform_values { 100.0 * _1 / counts.values.sum }

  def assert_rails_shares(percent)
    skip "this Ruby has no Rails" unless start(*RUBY, "--enable-gems", "-e", 'gem "railties"').wait.success?
    RailsApp.obstacle(self)&.then { |reason| skip reason }
    target = start(*ruby_command("rails/allocating.rb") - ["--disable-gems"]).tap(&:next_report)
    census = ask(target, "census")
    profile, served = record_during("alloc", target) { ask(target, "serve", SECONDS, percent) }
    by_class = Hash.new(0)
    served.each { |endpoint, times| census[endpoint]["classes"].each { |name, count| by_class[name] += times * count } }
    by_endpoint = served.to_h { |endpoint, times| [endpoint, times * census[endpoint]["inside"]] }
    by_endpoint[nil] = by_class.values.sum - by_endpoint.values.sum
    points = { "endpoint" => by_endpoint, "class" => by_class }.map do |label, rubys|
      "#{assert_shares_within(5, rubys, counts_by(profile.samples) { _1.labels[label] })} points by #{label}"
    end
    note "Rails at #{percent}% load: within #{points.join(" and ")}; #{profile.comments.join("; ")}"
  end
end
