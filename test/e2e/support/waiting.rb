require_relative "binomial"
require_relative "probing"

# For tests of wall time and snapshots, with the programs in fixtures/waits.
module Waiting
  include Probing

  RATE = 499
  MN_THREADS = { "RUBY_MN_THREADS" => "1" }.freeze
  CHAINS = %w[left right].map { |side| (1..6).map { |n| "Object##{side}_#{n}" } }.freeze

  def start_scene(name, *args, **options) = start_target("waits/#{name}.rb", *args, **options)

  def need_ruby(version, feature)
    skip "this Ruby has no #{feature}" if Gem::Version.new(ruby_version) < Gem::Version.new(version)
  end

  def record_wall(target, seconds)
    record("--type", "wall", "--pid", target.pid, "--rate", RATE, "--duration", seconds).first
  end

  # Records for just as long as the block takes. Returns the profile and the block's value.
  def record_wall_during(target, rate: RATE)
    path = scratch("wall-#{children.size}.pb.gz")
    recorder = start(Harness::RBLOUPE, "record", "--type", "wall", "--pid", target.pid, "--rate", rate, "--file", path)
    recorder.wait_for("its tracepoints") { follows_scheduler?(recorder.pid, beside_requests: true) }
    value = yield
    recorder.signal("INT")
    assert_exit 0, recorder
    [Pprof.read(path), value]
  end

  # Requests are followed at the same tracepoint, and from earlier on.
  def follows_scheduler?(pid, beside_requests: false)
    links = Dir["/proc/#{pid}/fdinfo/*"].count do |path|
      File.read(path).match?(/^tp_name:\s*sched_wakeup$/)
    rescue Errno::ENOENT
      false
    end
    links > (beside_requests ? 1 : 0)
  end

  def snapshot(pid, *flags) = JSON.parse(finish!(Harness::RBLOUPE, "snapshot", "--pid", pid, "--json", *flags).stdout)
  def threads_with_locals(pid) = threads_of(snapshot(pid, "--locals"))
  def threads_of(snapshot) = snapshot["threads"].to_h { |thread| [thread["name"], thread] }
  def names_of(thread) = thread["frames"].map { |frame| frame["name"] }.reverse

  # Ruby calls a thread asleep a moment before the kernel does, and may wake it to look for deadlocks.
  def snapshot_at_rest(pid, *names)
    last = nil
    Patience.wait_for(-> { "#{names} to be blocked in #{last}" }) do
      last = snapshot(pid)
      last if threads_of(last).values_at(*names).all? { |thread| thread["state"] == "blocked" }
    end
  end

  # Of sockets.rb, once all its threads wait: each one's peer, as the program itself says.
  def peers_at_rest(target) = ask(target, "peers").tap { |peers| snapshot_at_rest(target.pid, *peers.keys) }

  # Whether names, root first, are a path down one chain of chains.rb.
  def possible_chain?(names)
    links = names.drop_while { |name| name != "Object#alternate" }.drop(1)
    links = links.first(6) if links[6] == "Object#pass"
    CHAINS.any? { |chain| chain.first(links.size) == links }
  end

  def assert_whole_window(profile, names)
    threads = profile.samples.by_label("thread")
    names.each do |name|
      assert_in_delta profile.duration_nanos / 1e9, threads.fetch(name).seconds, 1e-3, -> { "#{name}: #{threads[name]}" }
    end
  end

  # At least the share `least`, within sampling error.
  def assert_mostly(least, part, whole)
    assert_operator whole.total, :>=, 100, "too few samples to judge a share"
    assert_operator part.total, :>=, Binomial.range(whole.total, least).begin, -> { "too few of #{whole}" }
  end
end
