require "zlib"

# Files of history version 1 as many workers would have left them: every stack again for every thread.
# A stack's leaf is `Work#step_N`, which has (N % 7) + 1 samples in each thread.
class BusyFiles
  PERIOD = 10_000_000
  SHARED = 128 # frames with ids of one byte, which no stack has

  attr_reader :stacks

  def self.count_of(stack) = (stack % 7) + 1

  def initialize(stacks:, depth:, release: 1, period: PERIOD, worker_label: "pid")
    @stacks = stacks
    @depth = depth
    @release = release
    @period = period
    @worker_label = worker_label
    @strings = Hash.new { |strings, text| strings[text] = strings.size }.tap { _1[""] }
  end

  def thread_total = Array.new(stacks) { self.class.count_of(_1) }.sum

  # The samples come first, as that version wrote them. They are there `times` over.
  def file(pids, threads, times: 1)
    sets = pids.to_a.product(threads.to_a).map { |pid, thread| labels(pid, thread) }
    samples = Array.new(stacks) { sample_start(_1) }.flat_map do |start|
      sets.map { |set| field(2, start + set) }
    end
    (Zlib.gzip(samples.join, level: 1) * times) + Zlib.gzip(tables)
  end

  private

  def varint(number)
    return number.chr.b if number < 128

    ((number & 127) | 128).chr.b + varint(number >> 7)
  end

  def field(number, bytes) = varint((number << 3) | 2) + varint(bytes.bytesize) + bytes.b
  def numbers(values) = values.map { |number, value| varint(number << 3) + varint(value) }.join
  def text(string) = @strings[string]
  def value_type(type, unit) = numbers(1 => text(type), 2 => text(unit))

  def labels(pid, thread)
    { @worker_label => pid.to_s, "release" => @release.to_s, "service" => "web", "thread" => "thread #{thread}" }
      .map { |key, value| field(3, numbers(1 => text(key), 2 => text(value))) }.join
  end

  def sample_start(stack)
    @callers ||= (1...@depth).map { varint(SHARED + stacks + _1) }.join
    count = self.class.count_of(stack)
    field(1, varint(SHARED + stack) + @callers) + field(2, varint(count) + varint(count * @period))
  end

  def tables
    frames = Array.new(stacks + @depth) do |index|
      id = SHARED + index
      name = index < stacks ? "Work#step_#{index}" : "Layer#{index - stacks}#call"
      field(4, numbers(1 => id) + field(4, numbers(1 => id, 2 => 2))) +
        field(5, numbers(1 => id, 2 => text(name), 4 => text("/srv/releases/#{@release}/app.rb"), 5 => 1))
    end
    types = [[1, "samples", "count"], [1, "cpu", "nanoseconds"], [11, "cpu", "nanoseconds"]]
            .map { |number, *type| field(number, value_type(*type)) }
    [*frames, *types, numbers(12 => @period), *@strings.keys.map { field(6, _1) }].join
  end
end
