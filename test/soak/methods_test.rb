require_relative "../e2e/helper"
require_relative "../e2e/support/neighbours"

# What hostile_test.rb has no time for.
class MethodsTest < EndToEndTest
  include Neighbours

  METHODS = 3_000_000
  MAX_BYTES = 150_000_000

  def test_a_ruby_that_holds_millions_of_methods
    maker = watch(start_target("endless_methods.rb", 0, "hold"), rate: 199)
    nil until maker.next_report >= METHODS
    assert_unharmed_by maker
    assert_named honest_samples("last=1h")
    peak = Procfs.peak_rss_bytes(@daemon.child.pid)

    note "at most #{peak / 1_000_000} MB resident over #{METHODS} methods"
    assert_operator peak, :<, MAX_BYTES
  end
end
