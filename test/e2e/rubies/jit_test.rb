require_relative "../support/timing"
require_relative "chain_test"

# The chain test and a hot loop, run as machine code. A JIT inlines only calls that call nothing,
# so no frame above a leaf may be missing. The leaf alone may be at its method's first line.
module JitTests
  include Timing

  def setup
    probe = finish(*Harness::RUBY, "--disable-gems", *flags, "-e", "print RubyVM::#{jit}.enabled?")
    skip "Ruby #{ruby_version} was built without #{jit}" unless probe.stdout == "true"
  end

  def ruby_command(name, *args, ruby: Harness::RUBY)
    super(name, *args, ruby: [*ruby, *flags, "-r", fixture("jit_report.rb")])
  end

  def record_at_least(count, pid:, rate:, window: 1) = super(count, pid: pid, rate: rate, window: [window, 1].min)

  def test_hot_loops_keep_their_names_lines_and_shares
    target = start(*ruby_command("jit_calc.rb"))
    heavy_line, light_line, run_line = target.next_report
    samples = record_at_least(1000, pid: target.pid, rate: 1999, window: 0.6)
    target.signal("USR2")
    charged = target.next_report
    heavy = in_loop(samples, "Calc#heavy", heavy_line, run_line + 2)
    light = in_loop(samples, "Calc#light", light_line, run_line + 4)

    assert_operator compiled(target, target.pid), :>, 0
    assert_operator (heavy + light).total, :>, 0.9 * samples.total, -> { "wrong stacks in #{samples}" }
    assert_share charged.first / charged.sum, heavy, heavy + light
  end

  private

  def compiled(target, pid) = Process.kill("USR1", pid).then { target.next_report }

  # The loop is two lines below the `def`. A sample on the line between is rare, but true.
  def in_loop(samples, name, first_line, calling_line)
    inside = samples.where { |sample| sample.names == ["<main>", "Calc#run", name] }
    right = inside.where do |sample|
      sample.frames[1].line == calling_line && [first_line, first_line + 2].include?(sample.frames[2].line)
    end
    assert_operator right.total, :>=, 0.99 * inside.total,
                    -> { "#{name} starts at #{first_line}: #{inside.map { |s| [s.count, s.frames.map(&:line)] }}" }
    inside
  end

  # Fewer chains, since compiling every line of them is slow.
  def start_chains(mode, count, seed)
    super(mode, count / 4, seed).tap { |target, accounts| @target, @accounts = target, accounts }
  end

  def assert_true_stacks(mode, samples)
    # A parked process runs one chain, and the moving one all of them.
    pid, chains = mode == "parked" ? [@accounts.first["pid"], 1] : [@target.pid, @accounts.size]
    assert_operator compiled(@target, pid), :>=, chains, "#{jit} left the chains to the interpreter"

    first_lines = first_lines_of_leaves
    super("#{jit}, #{mode}", samples) do |sample|
      *callers, leaf = frames = yield(sample)
      next frames unless leaf

      at_first_line = Frame.new(leaf.name, leaf.file, first_lines.fetch(leaf.name[/leaf\d+/]))
      allowed = [[*callers, at_first_line], *operators.map { |operator| [*frames, operator] }]
      allowed.include?(sample.frames) ? sample.frames : frames
    end
  end

  def first_lines_of_leaves
    File.foreach(scratch("generated.rb")).with_index(1).to_h { |text, line| [text[/\Adef (leaf\d+)/, 1], line] }
  end
end

class YjitTest < ChainTest
  include JitTests

  def jit = "YJIT"
  # Ruby 3.1 fills all of this memory at start.
  def flags = %w[--yjit --yjit-call-threshold=1 --yjit-exec-mem-size=32]
end

class ZjitTest < ChainTest
  include JitTests

  def jit = "ZJIT"
  # It compiles better code after one call to watch, but a parked chain is called only once.
  def flags = ["--zjit", "--zjit-call-threshold=#{name.include?("parked") ? 1 : 2}"]
  # Code that it compiled without watching really calls these from a leaf's loop.
  def operators = %w[Integer#+ Integer#<].map { |name| Frame.new(name, "<cfunc>", 0) }
end
