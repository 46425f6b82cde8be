require_relative "../helper"
require_relative "../support/probing"

# An endpoint is read off live objects, which the kernel or the daemon may fail to reach in time.
class EndpointReadsTest < EndToEndTest
  include Probing

  def setup
    @target = start_probed("endpoints")
    @daemon = serve(@target, rate: 1999).tap { |daemon| daemon.await(@target.pid) }
  end

  def test_known_endpoints_outlast_a_collection_and_an_exit_that_the_daemon_sleeps_through
    %w[collect all].each { |command| ask(@target, command) }
    before = working.total
    @daemon.child.signal("STOP")
    %w[collect all].each { |command| ask(@target, command) }
    @target.tell("leave")
    @target.wait
    @daemon.child.signal("CONT")

    assert_operator working.total, :>, before
    assert_endpoints by_string: "PostsController#index", by_static_symbol: "PostsController#show",
                     by_dynamic_symbol: "PostsController#edit_7", by_job: "MailJob#perform"
  end

  def test_objects_on_pages_that_are_away_are_read_later
    endpoints = { hiding_job: "MailJob#perform", hiding_controller: "PostsController#index", hiding_action: "PostsController#index" }
    endpoints.each_key { |command| ask(@target, command) }

    assert_endpoints endpoints
  end

  def test_an_object_that_may_have_been_freed_before_that_is_unknown
    @daemon.child.signal("STOP")
    %w[hiding_job collect].each { |command| ask(@target, command) }
    @daemon.child.signal("CONT")

    assert_endpoints hiding_job: "(unknown)"
  end

  def test_a_method_whose_path_was_away_is_recognised_once_that_is_back
    %w[collect hiding_path by_string].each { |command| ask(@target, command) }

    assert_endpoints by_string: "PostsController#index"
  end

  private

  def working = @daemon.profile("last=1m").samples.through("Object#work")

  def assert_endpoints(by_method)
    samples = working
    assert_equal(by_method.transform_values { |endpoint| [endpoint] },
                 by_method.to_h { |method, _| [method, samples.through("Object##{method}").label_values("endpoint")] })
  end
end
