require_relative "helper"
require_relative "support/reports"
require_relative "support/terminal"

class TopTest < EndToEndTest
  include Reports
  include Terminal::Starter

  ENTER = "\e[?1049h\e[?25l".freeze
  LEAVE = "\e[?25h\e[?1049l".freeze
  OWN_SEQUENCES = /\e\[(?:K|7m|m)|\r(?=\n)/

  def test_a_pipe_gets_plain_tables
    text = finish!(RBLOUPE, "top", "--pid", target.pid, "--duration", 1.2).stdout
    assert_equal 2, text.scan(/^cpu: .* from 1 process, \d+% of a core$/).size
    assert_match(/\AObject#spin /, table_rows(text).first.text)
    assert_includes text, "Shop##{NASTY_AS_TEXT}"
    refute_match CONTROL, text
  end

  def test_it_ends_with_its_reader_or_its_target
    reader, writer = IO.pipe
    unread = start(RBLOUPE, "top", "--pid", target.pid, out: writer)
    [reader, writer].each(&:close)
    top = start(RBLOUPE, "top", "--pid", target.pid, "--type", "wall")
    assert_exit 0, unread
    top.wait_for("a table") { top.stdout.include?("Kernel#sleep") }
    target.kill
    assert_exit 0, top
  end

  def test_keys_and_resizing
    top, terminal = start_top
    shown = ->(what, &test) { top.wait_for(what) { screen(terminal).then { |lines| lines if test.call(lines) } } }
    lines = shown.call("a table") { |now| now[4]&.include?("Object#spin") }
    refute_match CONTROL, lines.join

    { "l" => [3, /Method +Line/], "g" => [4, /\(app\)/], "m" => [3, /Location/], "t" => [4, /100.0% /],
      "s" => [4, /Object#spin/], "p" => [0, /paused/] }.each do |key, (row, pattern)|
      terminal.type(key)
      shown.call("#{pattern} after #{key}") { |now| now[row]&.match?(pattern) }
    end
    terminal.resize(6, 50)
    shown.call("a small table") { |now| now.size == 6 && now.map(&:size).max == 49 }
    terminal.resize(40, 150)
    lines = shown.call("a large table") { |now| now.size > 6 && now[3].size == 149 && now.join.include?("Shop#day") }
    assert_includes lines.join, "Shop##{NASTY_AS_TEXT}"
    terminal.type("q")
    assert_restored top, terminal
  end

  def test_signals_restore_the_terminal
    tops = Array.new(3) { start_top }
    tops[0].last.type("\C-c")
    tops[1].first.signal("INT")
    tops[2].first.signal("TERM")
    tops.each { |top, terminal| assert_restored top, terminal }
  end

  def test_wrong_usage
    [%w[--type calls], %w[--type rss], %w[--type heap], %w[--duration soon], %w[-- ruby]].each do |arguments|
      assert_exit 2, finish(RBLOUPE, "top", "--pid", target.pid, *arguments)
    end
  end

  private

  def target = @target ||= start_target("hostile_names.rb")

  def start_top
    top, terminal = start_on_terminal("env", "TERM=xterm", RBLOUPE, "top", "--pid", target.pid)
    top.wait_for("the alternate screen") { terminal.text.include?(ENTER) }
    refute terminal.echo?
    [top, terminal]
  end

  # The lines of the last whole drawing.
  def screen(terminal)
    drawing = terminal.text.b.scan(/\e\[H(.*?)\e\[J/m).flatten.last || +""
    drawing.force_encoding("UTF-8").gsub("\r\r\n", "\n").gsub(OWN_SEQUENCES, "").split("\n")
  end

  def assert_restored(top, terminal)
    top.wait_for("the normal screen") { terminal.text.include?(LEAVE) }
    assert_exit 0, top
    assert terminal.text.end_with?(LEAVE), terminal.text
    assert terminal.echo?
  end
end
