require_relative "../helper"
require_relative "../support/probing"

# The daemon is stopped until the objects' singleton classes have been freed.
class ExtendedTest < EndToEndTest
  include Probing

  def test_an_extended_job_keeps_its_endpoint
    target = start_target("cases/extended.rb")
    daemon = serve(target, rate: 1999).tap { |server| server.await(target.pid) }
    while_stopped(daemon.child) { ask(target, "go") }

    assert_equal ["MailJob#perform"], daemon.profile("last=1m").samples.through("Object#work").label_values("endpoint")
  end

  def test_an_extended_exception_keeps_its_class
    need_source("exceptions")
    target = start_target("cases/extended.rb")
    profile, raised = record_during("exceptions", target, *UNLIMITED) { while_stopped(children.last) { ask(target, "go") } }

    assert_equal({ "Declined" => raised }, counts_by(profile.samples) { |sample| sample.labels["class"] })
  end

  private

  def while_stopped(child)
    child.signal("STOP")
    yield
  ensure
    child.signal("CONT")
  end
end
