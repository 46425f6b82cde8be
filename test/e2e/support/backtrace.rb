require_relative "samples"

# Turns a Ruby's own account of a stack into the frames that rbloupe must show: Ruby 3.4's labels,
# with C and <internal:> methods at <cfunc>:0.
module Backtrace
  CONSTANT = /[A-Z]\w*(?:::[A-Z]\w*)*/
  LABEL = /\A(?<block>block (?:\(\d+ levels\) )?in )?(?:#{CONSTANT}[#.])?(?<base>.*)\z/

  # `locations` are [label, path, line], root first. `calls` describe the last of them, as a
  # TracePoint saw them, because labels name no class before 3.4. From 3.4 on the two must agree.
  def self.frames(locations, calls, labels_have_owners:)
    locations = fold_clauses(locations)
    first_traced = locations.size - calls.size
    locations.each_with_index.map do |(label, path, line), index|
      call = index < first_traced ? nil : calls[index - first_traced]
      next Frame.new("#{owner_prefix(call["owner"])}#{call["method"]}", path, line) if call&.key?("defined")

      name = call ? qualify(label, call) : label
      raise "the oracle says #{name}, but Ruby #{label}" if labels_have_owners && name != label

      call&.fetch("native") ? Frame.new(name, "<cfunc>", 0) : Frame.new(name, path, line)
    end
  end

  # Before 3.4 a rescue or ensure clause is a frame of its own, which has the running line.
  def self.fold_clauses(locations)
    locations.each_with_object([]) do |(label, path, line), folded|
      folded << [label.match?(/\A(rescue|ensure) in /) ? folded.pop.first : label, path, line]
    end
  end

  def self.qualify(label, call)
    return label unless call["method"]

    parts = LABEL.match(label)
    raise "the trace has #{call} where the backtrace has #{label}" if parts[:base] != call["method"]

    "#{parts[:block]}#{owner_prefix(call["owner"])}#{parts[:base]}"
  end

  def self.owner_prefix(inspected)
    case inspected
    when /\A#{CONSTANT}\z/ then "#{inspected}#"
    when /\A#<Class:(#{CONSTANT})>\z/ then "#{Regexp.last_match(1)}."
    end
  end
end
