# The stacks that fixtures/cases/tiny_calls.rb can have.
module TinyCalls
  LEAVES = [
    "Left#run > Left#call_a > Left#a", "Left#run > Left#call_b > Left#b",
    "Left#run > Left#native > Kernel#itself", "Left#run > Left#native > Kernel#hash",
    "Left#run > Left#blocks > Left#around > block in Left#blocks > Left#a",
    "Right#run > Right#call_c > Right#c", "Right#run > Right#call_d > Right#d",
    "Right#run > Right#native > Symbol#to_proc",
    "Right#run > Right#native > Array#each > block in Right#native > Right#d",
    "Right#run > Right#blocks > Right#around > block in Right#blocks"
  ].map { |stack| stack.split(" > ") }.freeze

  def in_tiny_calls(samples) = samples.through(/\A(Left|Right)#run\z/)

  def impossible_among(samples)
    possible = possible_stacks
    samples.where { |sample| !possible.include?(sample.frames.drop(3)) }
  end

  def listing_of(samples) = samples.heaviest(8).map { |s| "#{s.count} #{s.frames.drop(3).join(" > ")}" }.join("\n")

  private

  def possible_stacks
    LEAVES.flat_map { |names| (1..names.size).map { |depth| names.first(depth).map { |name| frame(name) } } }
  end

  def frame(name)
    owner, method = name.match(/(Left|Right)#(\w+)/)&.captures
    return Frame.new(name, "<cfunc>", 0) unless owner

    path = fixture("cases/tiny_calls.rb")
    Frame.new(name, path, File.read(path)[/.*^class #{owner}$.*?def #{method}\b/m].lines.size)
  end
end
