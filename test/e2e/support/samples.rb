Frame = Struct.new(:name, :file, :line) do
  def to_s = "#{name} (#{file}:#{line})"
end

# One distinct stack, root first, with its labels and pprof's values.
Sample = Struct.new(:frames, :labels, :values) do
  def count = values.first
  def names = @names ||= frames.map(&:name)
  def has?(pattern) = names.any?(pattern)
end

# A weighted set of samples: `total` counts ticks of the timer, not distinct stacks.
class Samples
  include Enumerable

  def initialize(list = [])
    @list = list
  end

  def each(&block) = @list.each(&block)
  def +(other) = Samples.new(@list + other.to_a)
  def total = sum(&:count)
  def seconds = sum { |sample| sample.values.last } / 1e9
  def where(&condition) = Samples.new(select(&condition))
  def through(pattern) = where { |sample| sample.has?(pattern) }
  def labelled(key, value) = where { |sample| sample.labels[key] == value.to_s }
  def label_values(key) = map { |sample| sample.labels[key] }.uniq
  def by_label(key) = group_by { |sample| sample.labels[key] }.transform_values { |list| Samples.new(list) }
  def pids = label_values("pid").map(&:to_i).sort
  def heaviest(limit) = max_by(limit, &:count)

  def to_s
    lines = heaviest(8).map { |s| "  #{s.count} #{s.labels} #{s.names.last(8).join(" > ")}" }
    ["#{total} samples, the commonest:", *lines].join("\n")
  end
end
