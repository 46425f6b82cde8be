require "socket"

# Stands in for a database server. A query takes 5 ms, and one of the sales never ends.
module Database
  SERVER = TCPServer.new("127.0.0.1", 0)

  def self.query(sql)
    socket = Thread.current[:database] ||= TCPSocket.new("127.0.0.1", SERVER.addr[1])
    socket.puts(sql)
    socket.gets.to_i
  end

  def self.answer(client)
    while (sql = client.gets)
      sql.include?("sales") ? sleep : sleep(0.005)
      client.puts(sql.size)
    end
  end

  Thread.new { loop { Thread.new(SERVER.accept) { |client| answer(client) } } }
end
