require_relative "helper"
require_relative "support/stopping"

# The sampler's thread is stopped, and the daemon's others run on.
class StoppedSamplerTest < EndToEndTest
  include Stopping

  def setup
    finish!("gcc", "-o", "thread_stopper", fixture("thread_stopper.c"))
    target = start_target("busy.rb")
    @daemon = serve(target)
    @daemon.await(target.pid)
  end

  def teardown
    @stopper&.kill
  ensure
    super
  end

  def test_health_fails_until_the_sampler_turns_again
    assert_equal "200", health
    stop_sampler
    assert_equal "503", health_after("200")
    @stopper.kill
    assert_equal "200", health_after("503")
  end

  def test_sigterm_ends_the_daemon
    stop_sampler
    assert_stops_in_time @daemon
  end

  private

  def health = @daemon.get("/healthz").code

  def health_after(code)
    Patience.wait_for("/healthz to stop giving #{code}") { health.then { |now| now unless now == code } }
  end

  def stop_sampler
    threads = Procfs.of_threads(@daemon.child.pid, "comm").select { |_, name| name == "sampler\n" }.keys
    assert_equal 1, threads.size, "threads named sampler"
    @stopper = start(scratch("thread_stopper"), threads.first)
    @stopper.next_report
  end
end
