require_relative "../helper"

# The calls of a launched command, which each Ruby counts itself.
class LaunchedCallsTest < EndToEndTest
  ASSORTED = "#{ROOT}/test/fixtures/calls/assorted.rb".freeze
  STEP = %r{^[\d:.]{15} \d+/\d+ +\S.{9} ( *)(->|<-) (\S+)}

  def setup
    skip "calls are not counted on Ruby #{ruby_version}" if ruby_version >= "4.1"
  end

  def test_counts_stacks_and_threads_are_those_of_rubys_tracepoint_however_a_process_ends
    ruby = [*RUBY, "--disable-gems", "-r", fixture("calls/account.rb"), ASSORTED]
    profile, = record("--type", "calls", "--", *ruby, *ruby)
    accounts = Dir[scratch("account-*")].map { |path| Marshal.load(File.binread(path)) }
    rubys = accounts.inject { |all, more| all.merge(more) { |_, a, b| a + b } }
    ours = counts_under(ASSORTED, profile)

    assert_equal 5, accounts.size
    assert_equal rubys.to_a - ours.to_a, ours.to_a - rubys.to_a
    assert_empty profile.comments
    assert_empty profile.samples.through("(unknown)").to_a
  end

  def test_frames_have_the_names_files_and_lines_of_every_other_profile
    profile, = launch(<<~RUBY)
      module Shop
        class Cart
          def self.fill; [1].each { new.add }; end
          def add
            raise "full"
          rescue
            "a".center(3)
          end
        end
      end
      3.times { Shop::Cart.fill }
    RUBY
    calls = profile.samples.where { |sample| sample.names.last == "String#center" }
    frames = calls.first.frames.map { |frame| [frame.name, File.basename(frame.file), frame.line] }

    assert_equal [1, 3], [calls.count, calls.total]
    assert_equal [["<main>", "script.rb", 11], ["Integer#times", "<cfunc>", 0], ["block in <main>", "script.rb", 11],
                  ["Shop::Cart.fill", "script.rb", 3], ["Array#each", "<cfunc>", 0],
                  ["block in Shop::Cart.fill", "script.rb", 3], ["Shop::Cart#add", "script.rb", 7],
                  ["String#center", "<cfunc>", 0]], frames
    assert_equal %w[main script.rb], calls.first.labels.values_at("thread", "service")
  end

  def test_callers_that_differ_only_in_their_method_are_told_apart
    profile, = launch(<<~RUBY)
      def step; itself; end
      body = proc { |kind| [1].send(kind) { step } }
      %i[one two].each { |name| define_singleton_method(name, &body) }
      [%i[one each], %i[two each], %i[two map], %i[two map]].each { |name, kind| send(name, kind) }
    RUBY
    calls = profile.samples.where { |sample| sample.names.last == "Kernel#itself" }

    assert_equal({ %w[one Array#each] => 1, %w[two Array#each] => 1, %w[two Array#map] => 2 },
                 calls.to_h { |sample| [sample.names[-5, 2], sample.count] })
  end

  def test_a_stack_that_overflows_is_cut_in_the_middle_and_still_counted
    profile, recorder = launch(<<~RUBY, env: { "RUBY_THREAD_VM_STACK_SIZE" => "262144" })
      def descend; descend; end
      begin; descend; rescue SystemStackError => e; p e.backtrace.grep(/descend/).size; end
    RUBY
    calls = profile.samples.where { |sample| sample.names.last == "Object#descend" }
    deepest = calls.heaviest(1).first.names

    assert_equal recorder.next_report, calls.total
    assert_equal ["<main>", 256, 1025], [deepest.first, deepest.index("(truncated)"), deepest.size]
  end

  def test_the_program_cannot_tell
    program = <<~RUBY
      def step; end
      kinds = ObjectSpace::WeakMap.new
      200.times { kind = Class.new { def go; end }; kind.new.go; kinds[kind] = kind }
      GC.start
      GC.stat(:total_allocated_objects)
      made = Array.new(2) { before = GC.stat(:total_allocated_objects); 1000.times { step }; GC.stat(:total_allocated_objects) - before }
      p [made.last, kinds.keys.size < 100, File.open(__FILE__).fileno, Object.constants.size, Process.singleton_class.ancestors.size]
    RUBY

    assert_equal finish!(*script(program)).stdout, launch(program).last.stdout
  end

  def test_it_goes_on_after_the_program_closes_its_descriptor_and_drops_its_privileges
    profile, recorder = launch(<<~RUBY)
      def step; end
      ours = Dir.children("/proc/self/fd").map(&:to_i).max
      reader, writer = IO.pipe
      taken = IO.for_fd(ours).reopen(writer)
      Process::UID.change_privilege(65_534)
      5.times { step }
      Process.wait(fork { 7.times { step } })
      [taken, writer].each(&:close)
      p reader.read
    RUBY

    assert_equal "", recorder.next_report
    assert_equal [5, 7], profile.samples.through("Object#step").by_label("pid").values.map(&:total).sort
  end

  # The daemon hears of a fork before the kernel has finished it, and now and then looks that early.
  def test_no_fork_is_missed
    profile, = launch("def step; end; 1000.times { Process.wait(fork { step; exit! }) }")

    assert_equal 1000, profile.samples.through("Object#step").total
  end

  def test_other_ractors_run_on_and_are_said_to_be_left_out
    skip "Ractors came with Ruby 3.0" if ruby_version < "3"
    profile, = launch(<<~RUBY)
      def step; "x" * 100; end
      ractor = Ractor.new { 20_000.times { step } }
      30_000.times { step }
      ractor.respond_to?(:value) ? ractor.value : ractor.take
    RUBY

    assert_equal 30_000, profile.samples.where { |sample| sample.names.last == "Object#step" }.total
    assert_match(/started a Ractor/, profile.comments.join)
  end

  def test_a_trace_has_each_entry_and_return_of_rubys_tracepoint
    tracer = finish!(RBLOUPE, "trace", "calls", "--", *script(<<~RUBY))
      class Job
        attr_reader :state
        define_method(:again) { |n| n > 0 ? again(n - 1) : state }
        def failing; [1].each { Integer("x") }; end
        def all; again(2); begin; failing; rescue; [[1]].inspect; end; [1].each { break }; catch(:a) { throw :a }; end
      end
      account = []
      depth = 0
      TracePoint.new(:call, :return, :c_call, :c_return) do |point|
        is_entry = point.event.to_s.end_with?("call")
        next if account.empty? && point.method_id != :all
        account << [is_entry ? (depth += 1) - 1 : depth -= 1, is_entry ? "->" : "<-", point.method_id.to_s]
        File.binwrite("account", Marshal.dump(account)) if depth == 0 && point.method_id == :all
      end.enable
      Job.new.all
    RUBY
    account = Marshal.load(File.binread(scratch("account")))
    steps = tracer.stdout.scan(STEP).map { |indent, arrow, name| [indent.size / 2, arrow, bare(name)] }

    assert_equal account, steps.drop_while { |step| step.last != "all" }.first(account.size)
  end

  private

  def script(source) = [*RUBY, "--disable-gems", scratch("script.rb").tap { |path| File.write(path, source) }]
  def launch(source, **options) = record("--type", "calls", "--", *script(source), **options)
  def bare(name) = name[/[^#.]*\z/]

  # With the keys of fixtures/calls/account.rb.
  def counts_under(script, profile)
    profile.samples.each_with_object(Hash.new(0)) do |sample, counts|
      lines = sample.frames.select { |frame| frame.file == script }.map(&:line).chunk(&:itself).map(&:first)
      key = [Integer(sample.labels["pid"]), sample.labels["thread"], bare(sample.names.last), lines]
      counts[key] += sample.count if lines.any?
    end
  end
end
