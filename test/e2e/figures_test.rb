require_relative "helper"
require_relative "support/history_files"

# Each process's memory and GC time: now, and in history.
class FiguresTest < EndToEndTest
  MIB = 2**20

  def setup
    @master = start(*ruby_command("growing_worker.rb"), env: { "RBLOUPE_SERVICE" => "shop" })
    @before = @master.next_report
    @worker = @before["pid"]
  end

  def test_private_memory_leaves_out_what_a_fork_shares_and_needs_no_history
    daemon = serve(@master, flags: ["--no-history"]).tap { _1.await(@worker) }
    figures = Patience.wait_for("a count") { daemon.process(@worker)["figures"].then { _1 if _1["private_bytes"] } }

    assert_in_delta rollup("Rss"), figures["resident_bytes"], MIB
    assert_in_delta rollup("Private_"), figures["private_bytes"], MIB
    assert_operator figures["resident_bytes"] - figures["private_bytes"], :>, 64 * MIB

    after = grow
    metrics = daemon.metrics.select { |series, _| series.include?(%(pid="#{@worker}")) }.transform_keys { _1[/\w+/] }
    assert_in_delta rollup("Rss"), metrics["rbloupe_ruby_resident_memory_bytes"], MIB
    assert_includes figures["private_bytes"] + (38 * MIB)..rollup("Private_") + MIB, metrics["rbloupe_ruby_private_memory_bytes"]
    assert_in_delta after["heap_live_slots"], metrics["rbloupe_ruby_heap_live_slots"], 1000
    assert_equal metrics["rbloupe_ruby_heap_live_slots"], daemon.process(@worker)["figures"]["live_slots"]
  end

  def test_the_timeline_shows_the_worker_that_grew_also_after_a_kill
    history = HistoryFiles.new(scratch("history"))
    daemon = serve(@master, flags: history.flags).tap { |server| [@master.pid, @worker].each { server.await(_1) } }
    Patience.wait_for("a window with both") { timeline(daemon, "gc_time")["processes"].size == 2 && history.entries.any? }
    small = rollup("Rss")
    after = grow

    resident = timeline(daemon, "resident")
    worker, master = resident["processes"]
    assert_equal [@worker, "shop", @master.pid], [*worker.values_at("pid", "service"), master["pid"]]
    assert_in_delta small, worker["values"].compact.first, MIB
    assert_in_delta rollup("Rss"), worker["values"].last, MIB
    assert_equal [["shop", worker["values"].last + master["values"].last]], resident["services"].map { [_1["service"], _1["values"].last] }
    assert_in_delta after["heap_live_slots"], values(daemon, "live_slots").last, 1000
    assert_operator values(daemon, "private").last, :<, worker["values"].last - (64 * MIB)
    assert_equal after["gc_ns"] - @before["gc_ns"], values(daemon, "gc_time").compact.sum
    assert_empty timeline(daemon, "resident&service=mail").values_at("services", "processes").flatten
    assert_survives_a_kill daemon, history
  end

  def test_bad_parameters_are_named
    daemon = serve(@master)
    { "figure=rss" => /figure: 'rss' is unknown.*cpu, resident, private, live_slots, gc_time/,
      "figure=resident&figure=private" => /more than once/, "figure=resident&thread=main" => /unknown parameter 'thread'/,
      "figure=resident&pid=x" => /\Apid: /, "figure=resident&service=" => /service: no value/ }.each do |query, cause|
      reply = daemon.get("/timeline?#{query}")
      assert_equal "400", reply.code, query
      assert_match cause, reply.body
    end
  end

  private

  def grow = @master.tap { _1.tell("grow") }.next_report
  def rollup(prefix) = File.read("/proc/#{@worker}/smaps_rollup").scan(/^#{prefix}\w*: +(\d+)/).sum { _1.first.to_i } * 1024
  def timeline(daemon, query) = JSON.parse(daemon.get("/timeline?figure=#{query}").body)
  def values(daemon, figure) = timeline(daemon, "#{figure}&pid=#{@worker}")["processes"].map { _1["values"] }.reduce(:+)

  def assert_survives_a_kill(daemon, history)
    query = "resident&from=-1h&to=#{history.entries.last.to / 1000.0}"
    written = timeline(daemon, query).values_at("windows", "services")
    daemons.delete(daemon).child.tap { _1.signal("KILL") }.wait

    refute_empty written.last
    assert_equal written, timeline(serve(@master, flags: history.flags), query).values_at("windows", "services")
  end
end
