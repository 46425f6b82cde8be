# Just enough of the protobuf wire format to read a pprof file without the product's own code.
class Protobuf
  def self.varint(bytes)
    value = shift = 0
    loop do
      byte = bytes.readbyte
      value |= (byte & 0x7f) << shift
      return value >= 2**63 ? value - 2**64 : value if byte < 0x80

      shift += 7
    end
  end

  def initialize(data)
    @fields = {}
    bytes = StringIO.new(data)
    until bytes.eof?
      number, wire_type = Protobuf.varint(bytes).divmod(8)
      (@fields[number] ||= []) << read_value(bytes, wire_type)
    end
  end

  def all(number) = @fields.fetch(number, [])
  def int(number) = all(number).last || 0
  def messages(number) = all(number).map { |data| Protobuf.new(data) }

  # A repeated integer, packed or not.
  def ints(number)
    all(number).flat_map do |value|
      next value if value.is_a?(Integer)

      bytes = StringIO.new(value)
      [].tap { |list| list << Protobuf.varint(bytes) until bytes.eof? }
    end
  end

  private

  def read_value(bytes, wire_type)
    return Protobuf.varint(bytes) if wire_type == 0
    raise "pprof has no field of wire type #{wire_type}" unless wire_type == 2

    size = Protobuf.varint(bytes)
    bytes.read(size).tap { |data| raise "a field is cut short" unless data&.bytesize == size }
  end
end
