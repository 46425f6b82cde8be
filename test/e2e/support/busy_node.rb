require "zlib"

# Makes up a window of CPU time on a node of 200 Rails workers in 20 pods, as a pprof file. Stacks
# are 150 frames deep, and hardly two samples have the same one.
class BusyNode
  PERIOD = 10_000_000
  METHODS = 3000
  SHARED_FRAMES = 120
  OWN_FRAMES = 30

  def initialize(service:, endpoints: 300)
    @service = service
    @endpoints = endpoints
    @random = Random.new(1)
    @strings = Hash.new { |table, text| table[text] = table.size }.tap { _1[""] }
    @ids = (1..METHODS).map { varint(_1) }
  end

  def window(samples)
    types = [%w[samples count], %w[cpu nanoseconds]].map { |name, unit| field(1, @strings[name]) + field(2, @strings[unit]) }
    parts = [*types.map { field(1, _1) }, *Array.new(samples) { field(2, sample(_1 % 200)) }, *(1..METHODS).map { code(_1) },
             field(10, 10_000_000_000), field(11, types.last), field(12, PERIOD)]
    Zlib.gzip([*parts, *@strings.keys.map { field(6, _1) }].join, level: 1)
  end

  private

  def sample(worker)
    stack = Array.new(OWN_FRAMES) { @ids.sample(random: @random) } + @ids.last(SHARED_FRAMES)
    labels = { "service" => @service, "pid" => (1000 + worker).to_s, "pod" => "web-#{worker % 20}", "mode" => "ruby",
               "container_id" => format("%064x", worker % 20), "endpoint" => "Controller#{@random.rand(@endpoints)}#show" }
    [field(1, stack.join), field(2, varint(1) + varint(PERIOD)),
     *labels.map { |key, value| field(3, field(1, @strings[key]) + field(2, @strings[value])) }].join
  end

  # A location and its function.
  def code(id)
    name = @strings["ActiveRecord::Associations::Part#{id}#call"]
    file = @strings["/app/vendor/bundle/ruby/3.4.0/gems/activerecord-8.0.1/lib/active_record/part_#{id / 5}.rb"]
    field(4, field(1, id) + field(4, field(1, id) + field(2, 10))) + field(5, field(1, id) + field(2, name) + field(4, file))
  end

  def field(number, value)
    value.is_a?(Integer) ? varint(number * 8) + varint(value) : varint((number * 8) + 2) + varint(value.bytesize) + value.b
  end

  def varint(value)
    *more, last = value.digits(128)
    [*more.map { _1 | 0x80 }, last].pack("C*")
  end
end
