# Writes a Ruby program of random call chains, valid from Ruby 2.7 on. `CHAINS[i].call` descends
# through random links to a leaf, which calls `$at_leaf` if set and then counts to `$spins`.
#
# A link is a method here that takes the expression to wrap and returns the one that calls it.
class ChainGenerator
  LINKS = %i[instance_call singleton_call included_call extended_call module_function_call
             prepended_call inherited_call top_level_call anonymous_call operator_call constructor
             nested_blocks captured_block class_body_block yielded_block instance_exec_block
             regexp_match regexp_in_block c_method long_method rescue_clause ensure_clause aliased_call
             defined_method missing_method evaluated_call refined_call].freeze
  C_CALLS = ["[1].each", "[1].map", "[1].each_with_index", "[1].sort_by", "[1, 2].inject",
             "{ a: 1 }.each_pair", "{}.fetch(:a)", "1.times", "1.upto(1)", "(1..1).each", "1.tap",
             "1.then", "'a'.each_char", "'a'.gsub(/a/)", "catch", "Array.new(1)",
             "Mutex.new.synchronize", "ObjectSpace::WeakMap.new.instance_eval"].freeze

  def initialize(seed)
    @random = Random.new(seed)
    @source = []
    @serial = 0
  end

  def program(count)
    entries = Array.new(count) { |index| chain(deep: index % 8 == 7) }
    [*@source, "CHAINS = [", *entries.map { |call| "  -> { #{call} }," }, "]", ""].join("\n")
  end

  private

  def chain(deep:)
    links = Array.new(@random.rand(2..24)) { pick(LINKS) }
    links.insert(@random.rand(links.size), :recursion) if deep
    links.reduce(leaf) { |call, link| send(link, call) }
  end

  def pick(list) = list.sample(random: @random)
  def fresh(prefix) = "#{prefix}#{@serial += 1}"
  def filler(count) = Array.new(count) { pick(["x = #{@random.rand(99)}", "x = $spins", "", "# x"]) }
  def method_of(name, *body) = ["def #{name}", *filler(@random.rand(4)), *body, "nil", "end"]

  # Defines a class or module inside zero to three namespaces, and returns its path.
  def define(keyword, *body, parent: nil)
    spaces = Array.new(@random.rand(4)) { fresh("Space") }
    name = fresh(keyword.capitalize)
    @source.concat(spaces.map { |space| "module #{space}" })
    @source.push("#{keyword} #{name}#{" < #{parent}" if parent}", *body.flatten)
    @source.concat(["end"] * (spaces.size + 1))
    [*spaces, name].join("::")
  end

  def with_body(*body)
    name = fresh("step") + pick(["", "", "?", "!"])
    "#{define("class", method_of(name, *body))}.allocate.#{name}"
  end

  # All of its code is on one line, so that only one line is right for a sample in it.
  def leaf
    name = fresh("leaf")
    code = "i = 0; $at_leaf&.call; i += 1 while i < $spins; end"
    "#{define("class", "def #{name}", [""] * @random.rand(4), code)}.allocate.#{name}"
  end

  def instance_call(call) = with_body(call)

  def singleton_call(call)
    body = pick([method_of("self.run", call), ["class << self", method_of("run", call), "end"]])
    "#{define(pick(%w[class module]), body)}.run"
  end

  def included_call(call)
    "#{define("class", "include #{define("module", method_of("run", call))}")}.allocate.run"
  end

  def extended_call(call)
    "#{define("class", "extend #{define("module", method_of("run", call))}")}.run"
  end

  def module_function_call(call)
    "#{define("module", "module_function", method_of("run", call))}.run"
  end

  def prepended_call(call)
    prepends = Array.new(@random.rand(1..2)) do
      "prepend #{define("module", method_of("run", "super"))}"
    end
    "#{define("class", prepends, method_of("run", call))}.allocate.run"
  end

  def inherited_call(call)
    name, receiver = pick([["run", ".allocate"], ["self.run", ""]])
    parent = define("class", method_of(name, call))
    "#{define("class", pick([[], method_of(name, "super()")]), parent: parent)}#{receiver}.run"
  end

  def top_level_call(call)
    fresh("top").tap { |name| @source.concat(method_of(name, call)) }
  end

  def anonymous_call(call)
    holder = fresh("$object")
    of_class = ["#{holder} = Class.new do", *method_of("run", call), "end.new"]
    of_object = ["#{holder} = Object.new", *method_of("#{holder}.run", call)]
    @source.concat(pick([of_class, of_object]))
    "#{holder}.run"
  end

  def operator_call(call)
    name = pick(%w[<=> + << [] =~])
    "#{define("class", method_of("#{name}(_)", call))}.allocate.#{name}(1)"
  end

  def constructor(call) = "#{define("class", method_of("initialize", call))}.new"

  def nested_blocks(call)
    levels = @random.rand(1..5)
    with_body(*Array.new(levels) { "#{pick(C_CALLS)} do" }, call, *["end"] * levels)
  end

  # Its method has returned by the time it runs, so its environment is on the heap.
  def captured_block(call)
    maker = ["def self.make", "'abc' =~ /b/ if #{pick([true, false])}", "[1].map do",
             "#{pick(%w[proc lambda])} do", call, "end", "end.first", "end"]
    "#{define("class", maker, "BLOCK = make")}::BLOCK.call"
  end

  def class_body_block(call) = "#{define("class", "BLOCK = proc do", call, "end")}::BLOCK.call"

  def yielded_block(call)
    owner = define("module", pick([method_of("self.around", "yield"),
                                   method_of("self.around(&block)", "block.call")]))
    with_body("#{owner}.around do", call, "end")
  end

  def instance_exec_block(call) = with_body("Object.new.instance_exec do", call, "end")

  # A match swaps the frame's method entry for an svar that wraps it.
  def regexp_match(call) = with_body("'abc' =~ /(b)/", call)
  def regexp_in_block(call) = with_body("[1].each do", "'abc'.match(/(c)/)", call, "end")

  def c_method(call) = with_body("#{pick(C_CALLS)} { #{call} }")

  def rescue_clause(call)
    clause = ["begin", "raise IOError", "rescue IOError", *filler(@random.rand(3)), call, "end"]
    with_body(*pick([clause, ["#{pick(C_CALLS)} do", *clause, "end"]]))
  end

  # Only on its way out by a jump does an ensure clause get a frame of its own.
  def ensure_clause(call) = with_body("catch do |tag|", "throw tag", "ensure", call, "end")

  def aliased_call(call)
    "#{define("class", method_of("run", call), "alias other run")}.allocate.other"
  end

  # The trace knows these by their name.
  def defined_method(call)
    definer, receiver = pick([["define_method", ".allocate"], ["define_singleton_method", ""]])
    "#{define("class", "#{definer}(:defined) do", call, "end")}#{receiver}.defined"
  end

  def missing_method(call) = "#{define("class", method_of("method_missing(*)", call))}.allocate.absent"

  def evaluated_call(call)
    with_body("eval(#{"\n#{call}".dump}, binding, #{"#{fresh("snippet")}.rb".dump}, #{@random.rand(1..99)})")
  end

  def refined_call(call)
    target = define("class")
    refinement = define("module", "refine #{target} do", method_of("shine", call), "end")
    "#{define("class", "using #{refinement}", method_of("run", "#{target}.allocate.shine"))}.allocate.run"
  end

  # Up to thousands of instructions, to reach every level of the succinct line index.
  def long_method(call)
    with_body(*filler(@random.rand(pick([40, 300, 2000]))), call, *filler(@random.rand(100)))
  end

  def recursion(call)
    body = ["if depth == 0", call, "else", "down(depth - 1)", "end"]
    "#{define("module", method_of("self.down(depth)", *body))}.down(#{@random.rand(200..750)})"
  end
end
