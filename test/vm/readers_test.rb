require_relative "../e2e/helper"
require_relative "../e2e/support/covering"
require_relative "../e2e/support/growing"
require_relative "../e2e/support/heaps"
require_relative "../e2e/support/waiting"

# What is read from a Ruby's memory besides its stacks: objects, methods that ran, and stuck work.
class ReadersTest < EndToEndTest
  include Covering
  include Growing
  include Heaps
  include Waiting

  # No page has more slots, and without a budget every page is sampled.
  SAMPLE_OBJECTS = 1638

  def test_retained_objects_are_those_that_were_kept
    target = start_probed("retained")
    profile, = record_during("retained", target, *UNLIMITED) do
      ask(target, "keep_uncollected", 200_000)
      4.times { sleep(1).then { ask(target, "collect") } }
    end
    count, size = ask(target, "account").fetch("session")
    kept = made_by(profile.samples, "session").labelled("class", "Session")

    note "#{kept.total} objects of Ruby's #{count}"
    assert_in_delta count, kept.total, sampling_error(count, SAMPLE_OBJECTS), profile.samples.to_s
    assert_in_epsilon size.fdiv(count), bytes(kept).fdiv(kept.total), 0.02
    # A stale word on the machine's stack can keep an object alive.
    assert_operator made_by(profile.samples, "dropped").total, :<=, SAMPLE_OBJECTS
  end

  def test_a_heap_has_rubys_own_counts_and_names_each_holder
    target = start(*ruby_command("heap.rb", "counts", 50))
    expected = target.next_report
    samples = read_heap(target).samples

    assert_equal expected.sort, counts_of(samples).except("(code)", "(internal)").sort
    { "Global" => "$registry", "Constant" => "Cache::STORE", "Closure" => "captured in make_counter",
      "ThreadLocal" => "Thread.current[:request_store]", "FiberLocal" => "suspended in hold_in_fiber" }.each do |name, holder|
      assert_equal 50, samples.labelled("class", "#{name}Item").through(holder).total, name
    end
  end

  def test_coverage_agrees_with_rubys_own
    run = ->(*more) { start(*ruby_command("coverage.rb", fixture("coverage/library.rb"), *more)).next_report }
    coverage = coverage_of("--pid", run.call)
    found = outcomes(truth_of(run.call("oracle")), coverage)

    refute_empty found[[true, true]]
    assert_empty found[[true, false]]
    assert_equal [false] * 10, signs_of(coverage).select { |name, _| name.include?("unused") }.values
  end

  def test_each_wait_has_its_peer
    target = start_scene("sockets")
    peers = peers_at_rest(target)

    assert_equal(peers, threads_of(snapshot(target.pid)).slice(*peers.keys).transform_values { _1["peer"] })
  end

  def test_locals_are_what_the_program_says
    target = start_scene("locals")
    said = ask(target, "said")
    callers = threads_with_locals(target.pid).slice(*said.keys).transform_values do |thread|
      thread["frames"].drop_while { _1["name"] != "Object#pause" }[1].slice("self", "locals")
    end

    assert_equal said, callers
  end

  def test_a_stuck_request_has_its_age_and_its_process_a_version
    File.write(scratch("REVISION"), "1a2b3c\n")
    app = start(*ruby_command("requests/plain.ru"))
    port = app.next_report
    daemon = serve(app, rate: 19)
    assert_equal "1a2b3c", daemon.await(app.pid)["version"]

    Net::HTTP.start("127.0.0.1", port, nil) { |http| 5.times { http.get("/spin/0.2") } }
    TCPSocket.open("127.0.0.1", port) do |client|
      sent = Patience.now
      client.write("GET /stuck HTTP/1.1\r\n\r\n")
      begun = app.next_report
      Patience.wait_for("a running request") { JSON.parse(daemon.get("/requests").body)["slowest"].any? { _1["running"] } }
      asked = Patience.now
      thread = threads_of(JSON.parse(daemon.get("/snapshot?pid=#{app.pid}&format=json").body)).fetch("stuck")

      assert_includes (asked - begun - 0.5)..(Patience.now - sent), thread.fetch("request_seconds")
    end
  end
end
