require_relative "../helper"

class BootTest < EndToEndTest
  LAUNCHES = 5
  SCRIPT_SECONDS = 0.05

  # A share of the boot's CPU time, in the best launch: a busy machine delays the daemon in the others.
  def test_a_launched_command_shows_most_of_its_boot
    runs = Array.new(LAUNCHES) { record("--rate", 4999, "--", *RUBY, fixture("boot.rb"), SCRIPT_SECONDS) }
    missed = runs.map do |profile, recorder|
      charged = recorder.next_report
      (charged - profile.samples.where { |sample| !sample.has?("(unknown)") }.seconds) / (charged - SCRIPT_SECONDS)
    end

    assert_operator missed.min, :<, 0.5
    files = runs.flat_map { |profile, _| profile.functions.map(&:file) }
    assert files.any?(%r{/rubygems\.rb\z}), "RubyGems loads before the script, and should show"
  end

  def test_a_ruby_that_is_met_halfway_through_its_boot_has_wall_time
    finish!("gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", "slow_boot.so", fixture("slow_boot.c"))
    ruby = ["env", "LD_PRELOAD=#{scratch("slow_boot.so")}", *RUBY, "--disable-gems", "-e"]
    skip "this Ruby's C library is older than this system's" if finish(*ruby, "").stderr.include?("version `GLIBC_")
    profile, = record("--type", "wall", "--", *ruby, "sleep 0.5")

    assert_operator profile.samples.through("Kernel#sleep").seconds, :>, 0
  end
end
