require "json"

# A file in version 48 of the Firefox Profiler's processed format. Reading it raises unless every
# table has its columns, all of one length, and every index has something to point at.
class FirefoxProfile
  COLUMNS = {
    "samples" => %w[stack time weight],
    "markers" => %w[name startTime endTime phase category data],
    "stackTable" => %w[frame prefix category subcategory],
    "frameTable" => %w[func line column category subcategory address inlineDepth nativeSymbol innerWindowID
                       implementation],
    "funcTable" => %w[name fileName lineNumber columnNumber isJS relevantForJS resource],
    "resourceTable" => %w[lib name host type],
    "nativeSymbols" => %w[libIndex address name functionSize]
  }.freeze
  Track = Struct.new(:name, :pid, :tid, :unit, :samples, :markers)
  Event = Struct.new(:names, :time, :weight, :cpu_ms)
  Marker = Struct.new(:name, :from, :to, :data)

  attr_reader :threads

  def initialize(text)
    file = JSON.parse(text)
    @meta = file.fetch("meta")
    check "version 48", @meta["preprocessedProfileVersion"] == 48
    check "an interval and a start", @meta["interval"].positive? && @meta["startTime"].is_a?(Numeric)
    check "a grey category, as the default", @meta["categories"].any? { |category| category["color"] == "grey" }
    check "a list of libraries", file["libs"].is_a?(Array)
    @threads = file.fetch("threads").map { |thread| read_thread(thread) }
    check "distinct thread ids", threads.map(&:tid).uniq.size == threads.size
  end

  # In nanoseconds if it is a time.
  def total = threads.sum { |thread| thread.samples.sum(&:weight) * (thread.unit == "tracing-ms" ? 1e6 : 1) }

  private

  def check(what, holds) = holds || raise("the format requires #{what}")
  def at(list, index) = check("an index below #{list.size}, not #{index}", index.between?(0, list.size - 1)) && list[index]

  def rows(thread, name)
    table = thread.fetch(name)
    columns = table.fetch_values(*COLUMNS[name])
    check "columns of one length in #{name}", columns.all? { |column| column.size == table["length"] }
    columns.transpose
  end

  def read_thread(thread)
    tables = COLUMNS.keys.to_h { |name| [name, rows(thread, name)] }
    strings = thread.fetch("stringArray")
    stacks = read_stacks(tables, strings)
    samples = tables["samples"].map { |stack, time, weight| Event.new(at(stacks, stack), time, weight) }
    if (deltas = thread["samples"]["threadCPUDelta"])
      check "a CPU time for each sample", deltas.size == samples.size
      per_ms = { "ns" => 1e6, "µs" => 1e3 }.fetch(@meta.fetch("sampleUnits").fetch("threadCPUDelta"))
      samples.zip(deltas) { |sample, delta| sample.cpu_ms = delta / per_ms }
    end
    check "samples in time order", samples.each_cons(2).all? { |a, b| a.time <= b.time }
    check "a pid that is a string", thread["pid"].is_a?(String)
    Track.new(*thread.fetch_values("name", "pid", "tid"), thread["samples"].fetch("weightType"), samples,
              tables["markers"].map { |row| read_marker(row, strings) })
  end

  # A stack's prefix must come before it.
  def read_stacks(tables, strings)
    functions = tables["funcTable"].map do |name, file|
      at(strings, file) if file
      at(strings, name)
    end
    frames = tables["frameTable"].map { |function, *| at(functions, function) }
    tables["stackTable"].each_with_object([]) do |(frame, prefix, category, subcategory), stacks|
      at(at(@meta["categories"], category)["subcategories"], subcategory)
      stacks << [*(at(stacks, prefix) if prefix), at(frames, frame)]
    end
  end

  def read_marker(row, strings)
    name, from, to, phase, category, data = row
    at(@meta["categories"], category)
    check "an interval that ends after its start", phase == 1 && from <= to
    check "a schema for #{data}", @meta["markerSchema"].any? { |schema| schema["name"] == data["type"] }
    Marker.new(at(strings, name), from, to, data)
  end
end
