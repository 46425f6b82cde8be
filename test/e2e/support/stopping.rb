require_relative "patience"

# The one time limit that is a promise: whatever holds the daemon up, SIGTERM ends it.
module Stopping
  LIMIT = 5

  # Only the daemon gets the signal, and not its children. It has ended once it can be reaped.
  def assert_stops_in_time(daemon)
    child = daemon.child
    deadline = Patience.now + LIMIT
    child.signal("TERM")
    sleep 0.01 while child.running? && Patience.now < deadline
    refute child.running?, -> { "#{LIMIT} s after SIGTERM, still there is #{child}" }
    assert_exit 0, child
  end
end
