# Waiting for a condition. The limit only turns a hang into a failure; it is no timing goal.
module Patience
  LIMIT = Integer(ENV.fetch("TEST_PATIENCE", 120))

  def self.now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  # Returns the block's first true value. `what` may be a proc, to describe the final state.
  def self.wait_for(what)
    deadline = now + LIMIT
    until (value = yield)
      raise "gave up waiting for #{what.respond_to?(:call) ? what.call : what}" if now > deadline

      sleep 0.01
    end
    value
  end
end
