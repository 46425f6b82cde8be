require_relative "../helper"
require_relative "../support/probing"

# The places that are found without symbols, and what becomes of one that is wrong.
class SitesTest < EndToEndTest
  include Probing

  FUNCTIONS = { "exceptions" => "setup_exception", "require" => "require_internal" }.freeze
  # This leads the search for raises to `require_internal`, and that for requires to where `Class#new` finds its allocator.
  MISLEADING = { "Exception `%li" => "", "Exception '%li" => "", "loading in progress," => "Exception `%%",
                 "can't create instance of singleton" => "loading in progress," }.to_h { |text, other| [text, other.ljust(text.size)] }.freeze
  BOTH = 'sleep 0.3; require "etc"; Object.new; puts "unharmed"'.freeze

  def test_a_stripped_copy_is_probed_where_the_symbols_say
    symbols = finish!("nm", "--print-size", "--defined-only", libruby).stdout.scan(/^(\h+) (\h+) t (\S+)$/i)
    skip "this Ruby has no symbols to compare with" if symbols.empty?
    functions = symbols.to_h { |start, size, name| [name, start.hex...(start.hex + size.hex)] }
    target = start_probed("exceptions", ruby: stripped_ruby)
    sites = ProbeSites.new(target.pid)
    sites.await_probes(serve(target, flags: %w[--always exceptions,require]).child)

    entries = FUNCTIONS.values.map { |name| functions.fetch(name).begin }
    returns = disassemble(functions.fetch("require_internal")).scan(/^ *(\h+):\s+ret/).flatten.map(&:hex)
    assert_equal (entries + returns).sort, sites.addresses
  end

  def test_the_collector_is_probed_only_at_whole_instructions
    skip "before 3.1, Ruby does not time its collector" if ruby_version < "3.1"
    skip "this Ruby's collector is sampled" if source_of("gc") == "sampling"
    target = start_probed("exceptions", ruby: stripped_ruby)
    sites = ProbeSites.new(target.pid)
    sites.await_probes(serve(target, flags: %w[--always gc]).child)

    # A few bytes into a wrong start, a disassembler has found its step again.
    found = sites.addresses.map { |at| disassemble((at - 256)...(at + 16))[/^ *#{at.to_s(16)}:\s+(.*)/, 1] }
    clock_reads, others = found.partition { |instruction| instruction&.include?("<clock_gettime") }
    refute_empty clock_reads
    assert_equal ruby_version < "3.3", others.any?, others
    others.each { |instruction| assert_match(/\A(mov .*,0x10\(|str.*#16\])/, instruction) }
  end

  def test_a_wrong_function_is_refused_with_the_cause_and_does_no_harm
    ruby = stripped_ruby { |bytes| bytes.gsub(Regexp.union(MISLEADING.keys), MISLEADING) }

    FUNCTIONS.each_key do |type|
      recorder = finish(RBLOUPE, "record", "-t", type, "-f", "out.pprof", "--", *ruby, "--disable-gems", "-e", BOTH)
      assert_exit 1, recorder
      # On 4.1 the second text leads to no function that could pass for it.
      is_lost = type == "require" && ruby_version >= "4.1"
      assert_includes recorder.stderr, is_lost ? "was not found" : "had other arguments than it should"
      assert_equal "unharmed\n", recorder.stdout
      refute_path_exists scratch("out.pprof")
    end
  end

  def test_a_collector_that_fires_no_probe_is_sampled_instead
    skip "only the VM's clock can be turned off" unless source_of("gc") == "uprobe"
    target = start_probed("gc")
    daemon = serve(target, flags: %w[--always gc])
    ProbeSites.new(target.pid).await_probes(daemon.child)

    Patience.wait_for("the source to change") do
      ask(target, "unmeasured", 50)
      daemon.await(target.pid).dig("sources", "gc") == "sampling"
    end
    Patience.wait_for("samples") do
      ask(target, "unmeasured", 50)
      daemon.profile("type=gc&last=1m").samples.through("Object#often").seconds.positive?
    end
    assert_match(/GC.measure_total_time/, daemon.profile("type=gc&last=1m").comments.join)
    ProbeSites.new(target.pid).await_untouched
  end

  def test_usdt_probes_serve_where_the_collectors_clock_is_not_found
    skip "this Ruby has no USDT probes" unless source_of("exceptions") == "usdt"
    target = start_probed("gc", ruby: changed_ruby(libruby) { |bytes| hide_functions(bytes) })
    profile, figures = record_during("gc", target) { ask(target, "explicit_by_wall_time", 300) }
    marks = profile.samples.labelled("phase", "mark")

    assert_equal figures["collections"], marks.labelled("reason", "force").total
    assert_in_epsilon figures["seconds"].values.sum, profile.samples.seconds, 0.05
  end

  private

  def disassemble(range)
    finish!("objdump", "--disassemble", "--no-show-raw-insn", "--start-address=#{range.begin}", "--stop-address=#{range.end}", libruby).stdout
  end
end
