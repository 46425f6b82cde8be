require_relative "helper"
require_relative "support/services"
require_relative "support/waiting"

# What a snapshot says of requests and jobs that do not end. Their gems are the system Ruby's.
class StuckTest < EndToEndTest
  include Services
  include Waiting

  # Between a framework's reading of the clock and the first line of the job.
  LEAD = 0.15

  def test_sidekiqs_jobs_show_their_values_to_the_command_alone
    services_obstacle&.then { |why| skip why }
    postgres = start_postgres
    secret = "secret-#{SecureRandom.hex(8)}"
    sidekiq = start_sidekiq("stuck_jobs.rb", start_redis, env: { "DATABASE_URL" => postgres.url, "SECRET" => secret })
    daemon = serve(sidekiq, rate: 99, flags: ["--always", "wall", "--data-dir", scratch("history")])
    said = %w[PollingJob LockedJob].to_h do |job|
      sidekiq.wait_for(job) { File.exist?(scratch("#{job}.json")) }
      [job, JSON.parse(File.read(scratch("#{job}.json")))]
    end
    Patience.wait_for("the query") { frame_of(threads_of(snapshot_at_rest(sidekiq.pid, "LockedJob"))["LockedJob"], "LockedJob#query") }
    daemon.await(sidekiq.pid)
    assert_equal [postgres.peer], daemon.profile("type=wall&seconds=1&thread=LockedJob").samples.label_values("peer")

    threads = assert_started(said.transform_values { _1["start"] }) { threads_with_locals(sidekiq.pid) }
    check_values(threads, said, secret)
    assert_equal [["PollingJob#perform", nil], ["LockedJob#perform", postgres.peer]], threads.values_at(*said.keys).map { _1.values_at("endpoint", "peer") }
    assert_match(/: in LockedJob#perform for [\d.]+ s, blocked.*, on #{postgres.peer}\n(    .*\n)*? +sql = .*#{secret}/,
                 finish!(RBLOUPE, "snapshot", "--pid", sidekiq.pid, "--locals").stdout)
    assert_started(said.transform_values { _1["start"] }) { threads_of(JSON.parse(daemon.get("/snapshot?pid=#{sidekiq.pid}&format=json").body)) }
    check_nothing_leaves(daemon, sidekiq.pid, secret)
  end

  def test_each_framework_gives_its_start_also_in_a_time_namespace
    prefix = %w[unshare --time --monotonic 86400]
    prefix = [] unless finish(*prefix, "true").status.success?
    target = start_requests(prefix)
    starts = ask(target, "starts").transform_values { |start| prefix.empty? ? start : start - 86_400 }
    threads = assert_started(starts) { threads_with_locals(target.pid) }

    assert_equal({ "plain" => "PlainJob#perform", "job" => "OuterJob#perform", "action" => "PostsController#index" },
                 threads.except("rack").transform_values { _1["endpoint"] }.compact)
    assert_equal %w[action job rack], threads.select { |_, thread| thread.key?("request_seconds") }.keys.sort
    assert_equal({ "account" => "42" }, frame_of(threads["rack"], "Object#crunch")["locals"])

    text = finish!(RBLOUPE, "snapshot", "--pid", target.pid).stdout
    assert_equal %w[locked job action rack plain main idle-0 idle-1 idle-2], text.scan(/^Thread \d+ "(.*?)"/).flatten
    assert_match(/"idle-2".*\n  These 3 threads have the same stack:\n.*Kernel#sleep/, text)
  end

  # Resque is not packaged. The stand-in has its file and method.
  def test_a_resque_job_is_as_old_as_its_fork
    FileUtils.mkdir(scratch("resque"))
    File.write(scratch("resque/worker.rb"), <<~RUBY)
      module Resque
        class Worker
          def perform_with_fork(job)
            Process.wait(fork { $stdout.syswrite("\#{Process.clock_gettime(Process::CLOCK_MONOTONIC)}\n") && sleep })
          end
        end
      end
      sleep 0.5
      Resque::Worker.new.perform_with_fork(Object.new)
    RUBY
    master = start(*RUBY, "--disable-gems", scratch("resque/worker.rb"))
    start = master.next_report
    sleep 0.2

    assert_started("main" => start) { threads_of(snapshot(master.pid)["workers"].first) }
    refute_includes threads_of(snapshot(master.pid))["main"], "request_seconds"
  end

  def test_a_masters_workers_are_included
    master = start(*RUBY, "--disable-gems", "-e", <<~RUBY)
      spawn("sleep", "infinity")
      $stdout.syswrite("\#{Array.new(2) { fork { Thread.current.name = "worker"; sleep } }}\n")
      sleep
    RUBY
    workers = master.next_report.sort
    daemon = serve(master, rate: 99).tap { |served| workers.each { |pid| served.await(pid) } }

    [snapshot(master.pid), JSON.parse(daemon.get("/snapshot?pid=#{master.pid}&format=json").body)].each do |taken|
      assert_equal [master.pid, ["main"]], [taken["pid"], threads_of(taken).keys]
      assert_equal workers.to_h { [_1, ["worker"]] }, taken["workers"].to_h { [_1["pid"], threads_of(_1).keys] }
    end
    assert_equal [master.pid, *workers].sort, daemon.get("/snapshot?pid=#{master.pid}").body.scan(/^Process (\d+),/).flatten.map(&:to_i).sort
    refute_includes snapshot(workers.first), "workers"
  end

  private

  def frame_of(thread, name) = thread["frames"].find { |frame| frame["name"] == name }

  def start_requests(prefix)
    missing = %w[actionpack activejob].select { Gem::Specification.find_all_by_name(_1).empty? }
    skip "this test needs #{missing.join(", ")}" if missing.any?
    start(*prefix, RbConfig.ruby, fixture("waits/requests.rb")).tap(&:next_report)
  end

  # Returns the block's threads.
  def assert_started(starts)
    before = Patience.now
    yield.tap do |threads|
      after = Patience.now
      starts.each do |name, start|
        assert_includes (before - start - 0.001)..(after - start + LEAD), threads.fetch(name).fetch("request_seconds"), name
      end
    end
  end

  def check_values(threads, said, secret)
    assert_equal({ "self" => %(#<PollingJob @jid="#{said["PollingJob"]["jid"]}">),
                   "locals" => { "order_id" => "4711", "options" => %({"token" => "#{secret}"}) } },
                 frame_of(threads["PollingJob"], "PollingJob#perform").slice("self", "locals"))
    assert_equal %("SELECT pg_advisory_lock(1), '#{secret}'"), frame_of(threads["LockedJob"], "LockedJob#query").dig("locals", "sql")
  end

  def check_nothing_leaves(daemon, pid, secret)
    assert_equal "400", daemon.get("/snapshot?pid=#{pid}&locals=1").code
    replies = ["/snapshot?pid=#{pid}", "/snapshot?pid=#{pid}&format=json", "/profile?type=wall&last=1m&format=collapsed"].map { daemon.get(_1).body }
    daemon.child.signal("TERM")
    daemon.child.wait
    files = Dir[scratch("history/**/*wall*/**/*.rbh"), scratch("history/**/*wall*.rbh")].map do |path|
      Zlib.gunzip(finish!(RBLOUPE, "report", path, "--format", "pprof", "--file", "-").then { _1.stdout.b })
    end

    refute_empty files
    [*replies, files.join].each do |text|
      assert_includes text.b, "LockedJob#query"
      refute_includes text.b, secret
      refute_includes text.b, "pg_advisory_lock"
    end
  end
end
