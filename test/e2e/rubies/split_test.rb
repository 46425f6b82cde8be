require_relative "../helper"
require_relative "../support/timing"

class SplitTest < EndToEndTest
  include Timing

  def test_shares_and_total_agree_with_the_kernels_clock
    profile, recorder = record("--rate", 1999, "--", *ruby_command("split.rb", 2))
    charged = recorder.next_report
    samples = profile.samples
    major = samples.through("Split.major")
    both = major + samples.through("Split.minor")
    note format("70:30 reads %.1f%%; the total is %.1f%% of the CPU time charged",
                100.0 * major.total / both.total, 100 * samples.seconds / charged["total"])

    in_both = charged["major"] + charged["minor"]
    assert_share charged["major"] / in_both, major, both, charged: in_both
    assert_cpu_seconds in_both..in_both, both, 0.05
    assert_cpu_seconds charged["total"]..charged["total"], samples, 0.05
  end
end
