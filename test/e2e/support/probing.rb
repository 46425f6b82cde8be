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
      version = Gem::Version.new(harness.ruby_version)
      sources = sites.usdt? ? TYPES.to_h { |type| [type, "usdt"] } : { "gc" => "sampling" }
      sources.update("exceptions" => "uprobe", "require" => "uprobe") if !sites.usdt? && (sites.symbols? || sites.functions?)
      sources["gc"] = "uprobe" if sites.functions? && version >= Gem::Version.new("3.1")
      sources["alloc"] = "uprobe" if sites.functions?
      version >= Gem::Version.new("4.1") ? sources.except("alloc").merge("gc" => "sampling") : sources
    end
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

  def libruby
    @libruby ||= finish!(*Harness::RUBY, "-e", 'print File.read("/proc/self/maps")[%r{/\S*libruby\S*}]').stdout
    File.exist?(@libruby) && which("strip") ? @libruby : skip("this needs strip, and a shared libruby under this root")
  end

  # A command that runs a copy of an interpreter's library, with the bytes that the block makes of its own.
  def changed_ruby(library)
    File.binwrite(scratch("libruby.so"), yield(File.binread(library)))
    # A relocatable Ruby would look for its standard library beside the copy.
    load_path = finish!(*Harness::RUBY, "--disable-gems", "-e", 'print $LOAD_PATH.join(":")').stdout
    ["env", "LD_PRELOAD=#{scratch("libruby.so")}", "RUBYLIB=#{load_path}", *Harness::RUBY]
  end

  # The same, with neither USDT probes nor symbols.
  def stripped_ruby(&change)
    finish!("strip", "--remove-section=.note.stapsdt", "-o", scratch("stripped.so"), libruby)
    changed_ruby(scratch("stripped.so"), &change || :itself)
  end

  def hide_functions(bytes) = bytes.gsub(".eh_frame_hdr\0", ".eh_frame_xxx\0")
  def ruby_without_probes = stripped_ruby { |bytes| hide_functions(bytes) }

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
