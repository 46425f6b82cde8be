require "io/console"
require "pty"

# The user's side of a pseudo-terminal.
class Terminal
  module Starter
    # Returns the process and its terminal. It leads a session, so that a typed Ctrl-C reaches it.
    def start_on_terminal(*argv)
      master, slave = PTY.open
      slave.winsize = [24, 110]
      child = start("setsid", "--ctty", *argv, in: slave, out: slave, err: slave, pgroup: false)
      [child, Terminal.new(master)]
    ensure
      slave&.close
    end
  end

  def initialize(master)
    @master = master
    @text = +""
  end

  def type(keys) = @master.write(keys)
  def resize(rows, columns) = @master.winsize = [rows, columns]
  def echo? = @master.echo?

  # All that has been written so far, control characters included.
  def text
    loop { @text << @master.read_nonblock(4096) }
  rescue IO::WaitReadable, Errno::EIO, EOFError
    @text
  end
end
