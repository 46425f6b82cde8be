require "http/2"
require "socket"
require "stringio"
require "zlib"
require_relative "../e2e/support/protobuf"

# Takes OpenTelemetry's profiles over gRPC on loopback. The numbers are those of the fields in
# opentelemetry.proto.profiles.v1development, which may change until that is stable.
class OtlpReceiver
  # One sample. `names` are its Ruby frames, root first.
  Tick = Struct.new(:pid, :time, :names)

  # Unlike pprof, this format has fixed64 fields.
  class Message < Protobuf
    def messages(number) = all(number).map { |data| Message.new(data) }
    def message(number) = Message.new(all(number).last || "")

    private

    def read_value(bytes, wire_type) = wire_type == 1 ? bytes.read(8) : super
  end

  # Not yet decoded, so that receiving takes little from what is being measured.
  attr_reader :requests

  def initialize
    @requests = []
    @server = TCPServer.new("127.0.0.1", 0)
    @thread = Thread.new { loop { converse(@server.accept) } }
  end

  def address = @server.local_address.inspect_sockaddr

  def close
    @thread.kill.join
    @server.close
  end

  def ticks = requests.flat_map { |request| ticks_in(Message.new(request)) }

  private

  def converse(socket)
    connection = HTTP2::Server.new
    connection.on(:frame) { |bytes| socket.write(bytes) }
    connection.on(:stream) { |stream| answer(stream) }
    loop { connection << socket.readpartial(65_536) }
  rescue EOFError, SystemCallError
    nil
  ensure
    socket.close
  end

  # A gRPC message is a flag for compression, a length and the bytes.
  def answer(stream)
    body = "".b
    stream.on(:data) { |bytes| body << bytes.to_str }
    stream.on(:half_close) do
      compressed, data = body.unpack("Cx4a*")
      requests << (compressed == 1 ? Zlib.gunzip(data) : data).b
      stream.headers({ ":status" => "200", "content-type" => "application/grpc" }, end_stream: false)
      stream.data("\0".b * 5, end_stream: false)
      stream.headers({ "grpc-status" => "0" }, end_stream: true)
    end
  end

  def ticks_in(request)
    stacks = stacks_in(request.message(2))
    request.messages(1).flat_map do |resource|
      pid = resource.message(1).messages(1).find { |pair| pair.all(1) == ["process.pid"] }.message(2).int(3)
      samples = resource.messages(2).flat_map { |scope| scope.messages(2) }.flat_map { |profile| profile.messages(2) }
      samples.flat_map do |sample|
        sample.all(5).join.unpack("Q<*").map { |time| Tick.new(pid, time / 1e9, stacks.fetch(sample.int(1))) }
      end
    end
  end

  def stacks_in(dictionary)
    strings = dictionary.all(5)
    functions = dictionary.messages(3).map { |function| strings.fetch(function.int(1)) }
    ruby = dictionary.messages(6).index do |pair|
      strings[pair.int(1)] == "profile.frame.type" && pair.message(2).all(1) == ["ruby"]
    end
    names = dictionary.messages(2).map do |location|
      functions.fetch(location.message(3).int(1)) if location.ints(4).include?(ruby)
    end
    dictionary.messages(7).map { |stack| names.values_at(*stack.ints(1)).compact.reverse }
  end
end
