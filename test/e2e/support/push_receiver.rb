require "socket"
require_relative "pprof"

# Stands in for Pyroscope's push endpoint, on loopback.
class PushReceiver
  # `answer` is a status, or :hang or :reset.
  Request = Struct.new(:line, :headers, :body, :time, :answer) do
    def series = Protobuf.new(body).messages(1)
    def labels = series.first.messages(1).to_h { |label| [label.all(1).first, label.all(2).first] }
    def service = labels.fetch("service_name")
    def time_ms = profiles.first.time_nanos / 1_000_000
    def profiles = series.flat_map { |one| one.messages(2) }.map { |sample| Pprof.new(sample.all(1).first) }
  end

  attr_reader :requests

  # The block gets each request and the number of those before it, and returns its answer.
  def initialize(retry_after: 2, &decide)
    @retry_after = retry_after
    @decide = decide || proc { 200 }
    @requests = []
    @lock = Mutex.new
    @server = TCPServer.new("127.0.0.1", 0)
    @acceptor = Thread.new { loop { Thread.new(@server.accept) { |client| receive(client) } } }
  end

  def url = "http://127.0.0.1:#{@server.addr[1]}"
  def accepted = requests.select { |request| request.answer == 200 }

  def close
    @acceptor.kill.join
    @server.close
  end

  private

  def receive(client)
    line, *fields = (client.gets("\r\n\r\n") or return).split("\r\n")
    headers = fields.to_h { |field| field.split(": ", 2) }
    request = Request.new(line, headers, client.read(headers.fetch("Content-Length").to_i), Patience.now)
    @lock.synchronize do
      request.answer = @decide.call(request, requests.size)
      requests << request
    end
    case request.answer
    when :hang then client.read
    when Integer then client.write(reply_to(request))
    end
  rescue SystemCallError
    nil # the daemon has gone
  ensure
    client.close
  end

  # It repeats the secret, as a careless gateway would.
  def reply_to(request)
    ["HTTP/1.1 #{request.answer} Status", "Connection: close",
     ("Retry-After: #{@retry_after}" if request.answer == 429),
     ("Location: #{url}/elsewhere" if request.answer == 307), "",
     "you sent #{request.headers["Authorization"]}"].compact.join("\r\n")
  end
end
