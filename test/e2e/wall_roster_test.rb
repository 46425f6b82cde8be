require_relative "helper"
require_relative "support/waiting"

# Wall time lists a process's threads again only if it sees a sign that they changed.
class WallRosterTest < EndToEndTest
  include Waiting

  def test_a_list_of_the_same_length_with_another_member_is_noticed
    target = start_scene("relay")
    daemon = serve(target, flags: %w[--always wall])
    daemon.await(target.pid)
    daemon.profile("type=wall&seconds=0.1")

    [0, 1, 2].product([0, 1]).each do |index, collects|
      names = ["main", *unseen_by(daemon.child) { ask(target, "replace", index, collects) }]
      profile = daemon.profile("type=wall&seconds=0.1")

      assert_equal names.sort, profile.samples.label_values("thread").sort
      assert_whole_window profile, names
    end
  end

  private

  # No tick finds the list at another length in between.
  def unseen_by(child)
    child.signal("STOP")
    child.wait_for("its stop") { File.read("/proc/#{child.pid}/status").match?(/^State:\sT/) }
    yield
  ensure
    child.signal("CONT")
  end
end
