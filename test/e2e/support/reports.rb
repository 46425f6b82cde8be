require "json"
require_relative "probing"

# Reads the formats other than pprof.
module Reports
  FORMATS = %w[pprof collapsed flamegraph speedscope firefox callgrind summary summary-by-line summary-by-gem
               app-lines calltree].freeze
  UNITS = { nil => 1, "ms" => 1e6, "s" => 1e9 }.freeze
  AMOUNT = /[-+]?[\d.]+(?: m?s\b)?/
  # The thread and the method of hostile_names.rb, and how a table shows them.
  NASTY = "<script>\"'&\e[31m\e]0;x\a\r\nfn=\u202e".freeze
  NASTY_AS_TEXT = %q(<script>"'&\x1b[31m\x1b]0;x\x07\x0d\x0afn=\xe2\x80\xae).freeze
  CONTROL = /[^\n[:print:]]|\u202e/

  # `error` is how much rounding may have changed the value.
  Amount = Struct.new(:value, :error) do
    def self.parse(text)
      number, unit = text.split
      new(number.to_r * UNITS.fetch(unit), unit ? UNITS[unit] / 10**number[/\.(\d+)/, 1].to_s.size / 2 : 0)
    end

    def +(other) = Amount.new(value + other.value, error + other.error)
  end
  # `jit` is a percentage or "off", where the table has one.
  Row = Struct.new(:own, :total, :text, :jit)

  def report(*arguments, **options) = finish!(Harness::RBLOUPE, "report", *arguments, **options).stdout

  # Records `count` rounds of every_type.rb, which begin once rbloupe is ready. Returns the finished process.
  def record_rounds(count, type, *flags)
    recorder = start(Harness::RBLOUPE, "record", "--type", type, *flags, "--", *ruby_command("every_type.rb", count))
    patched = type != "calls" && ![nil, "sampling"].include?(Probing.sources(self)[type])
    ProbeSites.new(recorder.next_report).await_probes(recorder, patched: patched)
    recorder.tell("go")
    assert_exit 0, recorder
    recorder
  end

  def table_rows(text)
    text.scan(/^ *(#{AMOUNT}) +[\d.]+% +(#{AMOUNT}) +[\d.]+%(?: +(\d+%|off)| {4}-)?  (.*)$/o)
        .map { |own, total, jit, rest| Row.new(Amount.parse(own), Amount.parse(total), rest, jit == "off" ? jit : jit&.to_i) }
  end

  def assert_amount(expected, amount, message = nil)
    assert_in_delta expected, amount.value, amount.error + 1e-3, message
  end

  # By thread, each sample's names from the root, and its weight.
  def speedscope_threads(text)
    file = JSON.parse(text)
    names = file["shared"]["frames"].map { |frame| frame["name"] }
    file["profiles"].to_h do |profile|
      assert_equal profile["endValue"], profile["weights"].sum
      [profile["name"], profile["samples"].map { |stack| stack.map { |index| names.fetch(index) } }.zip(profile["weights"])]
    end
  end
end
