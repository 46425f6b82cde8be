require_relative "helper"
require_relative "support/probing"

# A profile names what it could not see, and is never empty without a word.
class LeftOutTest < EndToEndTest
  include Probing

  CROWD = <<~RUBY.freeze
    $stdout.sync = true
    pids = Array.new(40) { fork { loop { (raise IOError rescue nil); sleep 0.05 } } }
    puts pids.inspect
    loop { (raise IOError rescue nil); sleep 0.05 }
  RUBY
  BUSY = "$stdout.sync = true; Thread.current.name = ARGV[0]; puts 1; loop {}".freeze

  def test_with_too_few_descriptors_every_process_is_counted_or_named
    need_source "exceptions"
    master = start(*RUBY, "--disable-gems", "-e", CROWD)
    pids = [master.pid, *master.next_report]
    [128, 72].each do |limit|
      daemon = serve(master, rate: nil, flags: ["--no-history"], rlimit_nofile: limit)
      reply = daemon.get("/profile?type=exceptions&seconds=1")
      next assert_match(/Too many open files/, reply.body) unless reply.code == "200"

      profile = Pprof.new(reply.body)
      named = profile.comments.grep(/left out.*Too many open files/).flat_map { |line| line[/\A[^:]*/].scan(/\d+/) }
      assert_equal pids.sort, (profile.samples.pids | named.map(&:to_i)).sort, profile.comments
      refute_empty profile.samples.pids
    end
  end

  def test_history_of_a_type_that_no_process_gave_is_an_error
    target = start_target("idle.rb", ruby: ruby_without_probes)
    daemon = serve(target, flags: %w[--always alloc])
    cause = daemon.await(target.pid).dig("unavailable", "alloc")

    assert_refused cause, daemon.get("/profile?type=alloc&last=1m")
    Patience.wait_for("a closed window") { daemon.metrics["rbloupe_history_bytes"].positive? }
    target.kill
    daemon.await_gone(target.pid)
    assert_refused cause, daemon.get("/profile?type=alloc&last=1m")
  end

  def test_a_process_that_gives_nothing_is_named_beside_one_that_does
    need_source "exceptions"
    plain = start_target("idle.rb")
    stripped = start_target("idle.rb", ruby: ruby_without_probes, env: { "RBLOUPE_SERVICE" => "bare" })
    daemon = serve(plain, stripped, flags: %w[--always exceptions])

    %w[seconds=0.2 last=1m].each do |range|
      assert_match(/pid #{stripped.pid}: left out/, daemon.profile("type=exceptions&#{range}").comments.join)
      assert_refused "pid #{stripped.pid}", daemon.get("/profile?type=exceptions&#{range}&service=bare")
    end
  end

  def test_a_filter_that_matches_nothing_lists_the_values
    targets = ["Posts#index", "Users#show"].map { |name| start(*RUBY, "--disable-gems", "-e", BUSY, name).tap(&:next_report) }
    daemon = serve(*targets)

    %w[seconds=0.5 last=1m].each do |range|
      assert_includes daemon.profile("#{range}&thread=Users").comments,
                      "no sample matches thread=Users; the values of thread are: Users#show, Posts#index " \
                      "(in a URL, write # as %23)"
      assert_empty daemon.profile("#{range}&thread=Users%23show").comments.grep(/no sample/)
    end
    assert_refused "no sample matches service=absent; the values of service are: ",
                   daemon.get("/profile?type=wall&seconds=0.1&service=absent")
    assert_equal "200", daemon.get("/debug/pprof/profile?type=wall&seconds=0.1&service=absent").code
  end

  private

  def assert_refused(cause, reply)
    assert_equal "422", reply.code
    assert_includes reply.body, cause
  end
end
