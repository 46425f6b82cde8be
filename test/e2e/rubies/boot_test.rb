require_relative "../helper"

class BootTest < EndToEndTest
  LAUNCHES = 5

  # CPU time, not wall time, so that a busy machine does not count against us. It is stricter than
  # the promise, since exec and dynamic linking come before the VM's start.
  def test_a_launched_command_loses_under_20_ms_of_its_boot
    runs = Array.new(LAUNCHES) { record("--rate", 4999, "--", *RUBY, fixture("boot.rb")) }
    missed = runs.map do |profile, recorder|
      recorder.next_report - profile.samples.where { |sample| !sample.has?("(unknown)") }.seconds
    end.sort
    note "CPU ms of a boot that went unsampled or unnamed: #{missed.map { |s| (s * 1000).round(1) }}"

    assert_operator missed[LAUNCHES / 2], :<, 0.020
    files = runs.flat_map { |profile, _| profile.functions.map(&:file) }
    assert files.any?(%r{/rubygems\.rb\z}), "RubyGems loads before the script, and should show"
  end
end
