require_relative "helper"

class LayersTest < LintTest
  def test_includes_may_point_down_or_stay_in_their_directory
    [%w[cli base], %w[cli cli/top], %w[collect sampler/cpu], %w[sampler/cpu sampler], %w[sampler/cpu sampler/cpu],
     %w[sampler ruby]].each { |from, to| assert_accepts including(from, to) }
  end

  def test_an_include_may_not_point_up
    assert_rejects %r{^daemon/base/a.c:1: error: base/ may not include profile/, which is above}, including("base", "profile")
  end

  def test_directories_on_one_row_may_not_include_each_other
    [%w[store push], %w[push store], %w[ruby native], %w[native ruby]].each do |from, to|
      assert_rejects(/which is beside/, including(from, to))
    end
  end

  def test_every_spelling_of_a_header_is_judged
    ['#include "../cli/b.h"', '#include "daemon/cli/b.h"', "#include <cli/b.h>", ' #  include"cli/b.h"'].each do |line|
      assert_rejects(/which is above/, "daemon/base/a.h" => line, "daemon/cli/b.h" => "")
    end
  end

  def test_the_sampler_may_not_include_its_sources
    assert_rejects %r{sampler/ may not include the source sampler/cpu/}, including("sampler", "sampler/cpu")
    assert_rejects(/the source/, "daemon/sampler/a.c" => '#include "cpu/b.h"', "daemon/sampler/cpu/b.h" => "")
  end

  def test_sources_may_not_include_each_other
    assert_rejects %r{sampler/wall/ may not include the source sampler/cpu/}, including("sampler/wall", "sampler/cpu")
  end

  def test_no_file_may_lie_loose = assert_rejects(%r{^daemon/a.c: .*loose}, "daemon/a.c" => "")
  def test_a_directory_must_have_a_row = assert_rejects(%r{^daemon/misc: .*unknown}, "daemon/misc/a.c" => "")

  private

  def command = %w[check-layers]
  def including(from, to) = { "daemon/#{from}/a.c" => %(#include "#{to}/b.h"\n), "daemon/#{to}/b.h" => "" }
end
