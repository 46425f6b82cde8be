require_relative "../helper"
require_relative "../support/covering"

class CoverageTest < EndToEndTest
  include Covering

  # Their marks are never set, or are dropped, and they have no code that would tell.
  BLIND = ["Book#chained", "Book#method_missing", "Book#replaced", "Item#decorated", "Item#hidden_later", "Item#private_later",
           "Passing#visit", "Patched#before_patch"].freeze
  # Ruby counts the calls under the alias, and under module_function's copy.
  RAN_BY_ANOTHER_NAME = ["Item#title", "Tools#sharpen"].freeze

  def test_what_ran_is_never_said_not_to_have = check([])

  def test_so_it_is_under_yjit
    skip "this Ruby has no YJIT" unless finish(*RUBY, "--disable-gems", "--yjit", "-e", "exit RubyVM::YJIT.enabled?").status.success?
    check(%w[--yjit --yjit-call-threshold=1])
  end

  private

  def check(flags)
    run = ->(*more) { start(*ruby_command("coverage.rb", fixture("coverage/library.rb"), *more, ruby: [*RUBY, *flags])) }
    truth = truth_of(run.call("oracle").next_report)
    coverage = coverage_of("--pid", run.call.next_report)
    found = outcomes(truth, coverage)

    note found.transform_values(&:size).to_s
    assert_empty found[[true, false]]
    assert_empty found[[false, true]] - RAN_BY_ANOTHER_NAME
    assert_equal({ "Book#looped" => ruby_version >= "3" || nil }, signs_of(coverage).slice("Book#looped"))
    return assert_empty found[[false, false]] if ruby_version < "3"

    assert_empty found[[true, nil]] - BLIND
    assert_equal [false], signs_of(coverage).select { |name, _| name.include?("unused") }.values.uniq, signs_of(coverage).to_s
    assert_equal 10, signs_of(coverage).keys.grep(/unused/).size
  end
end
