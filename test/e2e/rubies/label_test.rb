require_relative "../helper"

class LabelTest < EndToEndTest
  def test_samples_carry_their_process_and_their_own_thread
    target = start_target("threads.rb")
    samples = record_at_least(500, pid: target.pid, rate: 999).through("Object#spin")

    assert_equal [target.pid], samples.pids
    assert_equal [ruby_version], samples.label_values("ruby")
    assert_equal ["threads.rb"], samples.label_values("process")
    assert_equal ["main"], samples.through("Object#on_main").label_values("thread")
    assert_equal ["invoice mailer number 7"], samples.through("Object#on_named").label_values("thread")
    assert_equal [nil], samples.through("Object#on_nameless").label_values("thread")
  end
end
