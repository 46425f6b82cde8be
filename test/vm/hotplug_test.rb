require_relative "guest"

class HotplugTest < GuestTest
  ONLINE = "/sys/devices/system/cpu/cpu1/online".freeze

  def test_a_cpu_that_went_offline_and_came_back_is_covered
    assert_second_cpu_is_covered_after { [0, 1].each { |state| File.write(ONLINE, state) } }
  end

  def test_a_cpu_that_was_offline_at_the_start_is_covered
    File.write(ONLINE, 0)
    assert_second_cpu_is_covered_after { File.write(ONLINE, 1) }
  end
end
