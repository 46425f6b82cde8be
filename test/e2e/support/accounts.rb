require_relative "timing"

# Compares endpoints with the account that a program keeps through fixtures/frameworks/account.rb.
module Accounts
  include Timing

  RATE = 1999

  # `account` must have `count` entries, or a route was never reached.
  def assert_account(count, account, samples)
    working = samples.through(/\AAccount\.step\d+\z/)
    charged = account.sum(&:last)

    assert_equal count, account.size, account.inspect
    account.each do |endpoint, step, seconds|
      assert_equal [endpoint], working.through(step).label_values("endpoint").map(&:to_s).uniq
      assert_share seconds / charged, working.where { _1.labels["endpoint"].to_s == endpoint }, working, charged: charged
    end
  end

  def assert_account_of_command(count, *command)
    profile, recorder = record("--rate", RATE, "--", *command)
    assert_account count, recorder.next_report, profile.samples
  end
end
