require_relative "../helper"

class SplitTest < EndToEndTest
  def test_shares_and_total_agree_with_the_kernels_clock
    profile, recorder = record("--rate", 1999, "--", *ruby_command("split.rb", 2))
    charged = recorder.next_report
    samples = profile.samples
    major = samples.through("Split.major")
    both = major + samples.through("Split.minor")
    note format("70:30 reads %.1f%%; the total is %.1f%% of the CPU time charged",
                100.0 * major.total / both.total, 100 * samples.seconds / charged["total"])

    assert_share charged["major"] / (charged["major"] + charged["minor"]), major, both
    assert_in_delta charged["major"] + charged["minor"], both.seconds, 0.05 * charged["total"]
    assert_in_delta charged["total"], samples.seconds, 0.05 * charged["total"]
  end
end
