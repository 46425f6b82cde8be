require_relative "../helper"
require_relative "../support/waiting"

class LocalsTest < EndToEndTest
  include Waiting

  def test_locals_are_what_the_program_says = check_locals(start_scene("locals"))

  def test_so_they_are_under_yjit
    need_ruby "3.2", "YJIT that is ready for use"
    target = start_scene("locals", env: { "RUBY_YJIT_ENABLE" => "1" })
    skip "this Ruby was built without YJIT" unless ask(target, "compiles?")
    check_locals(target)
  end

  def test_any_value_is_short_and_safe_for_a_terminal
    target = start_scene("locals")
    values = threads_with_locals(target.pid).filter_map do |name, thread|
      frame = thread["frames"].find { |each| each["name"] == "Object#keep" }
      [name, frame.dig("locals", "value")] if frame
    end.to_h
    text = finish!(RBLOUPE, "snapshot", "--pid", target.pid, "--locals").stdout

    assert_equal({ "circle" => "[[[[...]]]]", "long" => "\"#{"é" * 999}...", "wide" => "[#{"1, " * 20}...]",
                   "controls" => '{"\e]0;title\x07\xe2\x80\xae\xc2\x9b": "\x00\r\xe2\x80\xa8"}',
                   "keywords" => '{id: 1, "a b": 2}', "foreign" => '"ソ\"\\\\x"',
                   "deadline" => "2023-11-14 22:13:21 UTC", "error" => '#<ArgumentError message="no such order">' }, values.except("table"))
    assert_match(/\A\{1 => "v{120}\.\.\.", 2 => .*\.\.\.\z/, values["table"])
    assert_equal 500 + "...".size, values["table"].size
    assert_includes text, "in 'Order#plain'\n        count = 21\n"
    assert_predicate text, :valid_encoding?
    refute_match(/[\p{Cc}\p{Cf}\p{Zl}&&[^\n]]/, text)
    refute_includes finish!(RBLOUPE, "snapshot", "--pid", target.pid, "--json").stdout, "@id=4711"
  end

  private

  def check_locals(target)
    said = ask(target, "said")
    threads = threads_with_locals(target.pid)

    assert_equal 14, said.size
    said.each do |name, expected|
      frames = threads.fetch(name)["frames"]
      assert_equal expected, frames[frames.index { |frame| frame["name"] == "Object#pause" } + 1].slice("self", "locals"), name
    end
  end
end
