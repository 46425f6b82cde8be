# Writes small pprof files as other profilers do: `main` calls each of some functions.
module ForeignPprof
  module_function

  # `columns` are like "cpu/nanoseconds", and `values` has a list for each function's name.
  # The block gives the number of samples that a list was estimated from, or nil if it is exact.
  def build(columns, values, &samples_behind)
    estimate = ->(row) { samples_behind&.call(row)&.then { field(1000, _1 + 1) }.to_s }
    strings = ["", "main", *values.keys, *columns.flat_map { |column| column.split("/") }].uniq
    types = columns.map { |column| column.split("/").map { |text| strings.index(text) } }
    [*types.map { |type, unit| field(1, field(1, type) + field(2, unit)) },
     *values.values.each_with_index.map { |row, i| field(2, field(1, packed([i + 2, 1])) + field(2, packed(row)) + estimate[row]) },
     *(1..values.size + 1).map { |id| field(4, field(1, id) + field(4, field(1, id))) + field(5, field(1, id) + field(2, id)) },
     *strings.map { |text| field(6, text) }].join
  end

  def packed(numbers)
    numbers.flat_map { |number| (number % (2**64)).digits(128).then { |low| [*low[0..-2].map { _1 | 128 }, low.last] } }.pack("C*")
  end

  def field(id, value) = value.is_a?(Integer) ? packed([id << 3, value]) : packed([(id << 3) | 2, value.bytesize]) + value.b
end
