require_relative "probe_sites"

# For tests of the types that come from probes, with the programs in fixtures/probes.
module Probing
  TYPES = %w[gc alloc exceptions require calls].freeze
  UNLIMITED = %w[--max-overhead 100%].freeze

  # By type, the source that the Ruby under test must get. Its ELF file and version decide, and
  # never what rbloupe says.
  def self.sources(harness)
    @sources ||= begin
      sites = ProbeSites.new(harness.start_target("probes/exceptions.rb").pid)
      if sites.usdt? then TYPES.to_h { |type| [type, "usdt"] }
      elsif sites.symbols? then { "gc" => "sampling", **uprobe_types(harness.ruby_version).to_h { |type| [type, "uprobe"] } }
      else { "gc" => "sampling" }
      end
    end
  end

  def self.uprobe_types(version)
    since = { "exceptions" => "2.7", "require" => "2.7", "gc" => "3.2", "alloc" => "3.4" }
    since.select { |_, first| Gem::Version.new(version) >= Gem::Version.new(first) }.keys
  end

  def source_of(type) = Probing.sources(self)[type]
  def need_source(type) = source_of(type) || skip("this Ruby has no source for #{type}")
  def start_probed(name, *args, **options) = start_target("probes/#{name}.rb", *args, **options)

  # Has the target run one of its methods, and returns the result.
  def ask(target, *words)
    target.tell(words.join(" "))
    target.next_report
  end

  # Records a running target for just as long as the block takes. Returns the profile and the block's value.
  def record_during(type, target, *flags)
    path = scratch("#{type}-#{children.size}.pb.gz")
    recorder = start(Harness::RBLOUPE, "record", "--type", type, "--pid", target.pid, "--file", path, *flags)
    ProbeSites.new(target.pid).await_probes(recorder, patched: source_of(type) != "sampling")
    value = yield
    recorder.signal("INT")
    assert_exit 0, recorder
    [Pprof.read(path), value]
  end

  # A copy of the interpreter's library with neither USDT probes nor symbols.
  def ruby_without_probes
    library = finish!(*Harness::RUBY, "-e", 'print File.read("/proc/self/maps")[%r{/\S*libruby\S*}]').stdout
    skip "this needs strip and a shared libruby" if library.empty? || !which("strip")
    finish!("strip", "--remove-section=.note.stapsdt", "-o", scratch("libruby.so"), library)
    ["env", "LD_PRELOAD=#{scratch("libruby.so")}", *Harness::RUBY]
  end

  # Counts by whatever the block makes of a sample.
  def counts_by(samples, &key)
    samples.group_by(&key).transform_values { |group| group.sum(&:count) }.reject { |_, count| count.zero? }
  end

  # `ours` and `rubys` are amounts by key. Returns the largest difference of a share, in points.
  def assert_shares_within(points, rubys, ours)
    percent = ->(amounts) { amounts.transform_values { |amount| (100.0 * amount / amounts.values.sum).round(1) } }
    rubys, ours = [rubys, ours].map(&percent)
    worst = (rubys.keys | ours.keys).map { |key| (rubys.fetch(key, 0) - ours.fetch(key, 0)).abs }.max
    assert_operator worst, :<=, points, "Ruby's shares are #{rubys}, and ours #{ours}"
    worst.round(1)
  end
end
