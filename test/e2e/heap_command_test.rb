require_relative "helper"
require_relative "support/heaps"
require_relative "support/rails_app"

class HeapCommandTest < EndToEndTest
  include Heaps

  UNITS = { "B" => 1, "KiB" => 1 << 10, "MiB" => 1 << 20 }.freeze

  def test_the_report_leads_with_the_largest_holder_and_accounts_for_all_memory
    target = start_heap("none")
    evaluate(target, "200.times { |i| Cache::STORE[i] = 'x' * 100_000 }; require 'fiddle'; " \
                     "$native = Fiddle::Pointer.malloc(30 << 20); 30.times { |i| $native[i << 20, 1 << 20] = $one ||= 'y' * (1 << 20) }; GC.start")
    report = finish!(RBLOUPE, "heap", "--pid", target.pid).stdout
    resident, *parts = report[/^.*RESIDENT MEMORY\n(.+\n)+/].lines.map { |line| [line.split(" ", 3).last[/[^:]+/], size_in(line)] }

    assert_match(/HOLDER\n +19\.\d MiB .* Cache::STORE > Hash > String +\S+heap\.rb:\d+$/, report)
    assert_in_epsilon Integer(File.read("/proc/#{target.pid}/status")[/VmRSS:\s*(\d+)/, 1]) << 10, resident.last, 0.01
    assert_in_epsilon resident.last, parts.sum(&:last), 0.01
    assert_operator parts.to_h.fetch("the rest"), :>=, 30 << 20
  end

  def test_a_reader_that_has_seen_enough_is_no_error
    target = start_heap("none")

    %w[heap snapshot].each do |command|
      piped = finish("bash", "-c", 'set -o pipefail; "$@" | true', "-", RBLOUPE, command, "--pid", target.pid)
      assert_equal [true, ""], [piped.status.success?, piped.stderr], command
    end
  end

  def test_with_a_duration_it_shows_what_grew
    target = start_heap("holders", 200)
    reader = start(RBLOUPE, "heap", "--pid", target.pid, "--duration", "1h", "--file", scratch("growth.pb.gz"))
    reader.wait_for("its first reading") { Dir["/proc/#{reader.pid}/fd/*"].any? { File.readlink(_1).include?("signalfd") rescue false } }
    evaluate(target, "apart { $registry.concat(items('Global')); Registry.all = nil }; GC.start")
    reader.signal("INT")
    assert_exit 0, reader
    counts = counts_of(Pprof.read(scratch("growth.pb.gz")).samples)

    assert_equal({ "GlobalItem" => 200, "ClassVariableItem" => -200 }, counts.select { |name, _| name.end_with?("Item") })
  end

  def test_shared_objects_are_nobodys_and_long_chains_are_short
    samples = read_heap(start_heap("shapes")).samples
    shared = samples.labelled("class", "GlobalItem").map { |sample| sample.names.map { _1.sub("by_name", "by_id") } }

    assert_equal [["(shared by $by_id and others)", "GlobalItem"]], shared
    assert_equal 100_000, samples.through("$list").labelled("class", "Link").total
    assert_operator samples.through("$list").count, :<=, 3
    assert_equal 100_000, samples.through(/shared by \$(values|list)/).labelled("class", "String").total
    assert_equal 100, samples.through("$nested").labelled("class", "Object").total
    assert_operator samples.map { |sample| sample.frames.size }.max, :<=, 35
  end

  def test_a_stopped_fork_is_read_without_a_page_of_it_being_copied
    target = start_heap("holders", 500)
    pid = evaluate(target, "fork { Process.kill('STOP', Process.pid) }")
    target.wait_for("the fork to stop") { File.read("/proc/#{pid}/stat").split[2] == "T" }
    state = -> { [File.read("/proc/#{pid}/smaps_rollup")[/Private_Dirty.*/], File.read("/proc/#{pid}/status").scan(/^.*ctxt.*|^State.*/)] }
    target.wait_for("the parent to rest") { Procfs.asleep?(target.pid) }
    before = state.call

    assert_equal 500, counts_of(read_heap(pid).samples)["GlobalItem"]
    assert_equal before, state.call
  end

  def test_no_value_reaches_any_output
    File.write(scratch("secret"), secret = "key_#{SecureRandom.hex(12).tr("0-9", "g-p")}")
    target = start_heap("secrets", env: { "SECRET_FILE" => scratch("secret") })
    daemon = serve(target).tap { _1.await(target.pid) }
    formats = finish!(RBLOUPE, "heap", "--help").stdout[/One of (.*?) \(default/, 1].split(", ")
    outputs = formats.map { |format| finish!(RBLOUPE, "heap", "--pid", target.pid, "--format", format).then { _1.stdout + _1.stderr } } +
              (formats - %w[text dump]).map { |format| daemon.get("/profile?type=heap&format=#{format}").then { _1.body + _1.to_hash.to_s.b } }

    assert_operator formats.size, :>, 8
    outputs.map { |output| output.b.start_with?("\x1f\x8b".b) ? Zlib::GzipReader.new(StringIO.new(output)).read.b : output.b }.each do |output|
      assert_match(/Item|Gem|Cache::WIDE/, output)
      [secret, "4111111111111111", "item 3"].each { |value| refute_includes output, value }
    end
  end

  def test_the_daemon_serves_it_with_labels_filters_and_growth
    first, second = [200, 300].map { |count| start_heap("holders", count) }
    daemon = serve(first, second).tap { |started| [first, second].each { started.await(_1.pid) } }
    all = daemon.profile("class=GlobalItem", route: "/debug/pprof/heap")

    assert_equal [%w[inuse_objects/count inuse_space/bytes], 0], [all.sample_types, all.duration_nanos]
    assert_equal 500, all.samples.total
    assert_equal [[%w[$registry Array GlobalItem], 300]],
                 daemon.profile("type=heap&class=GlobalItem&pid=#{second.pid}").samples.map { [_1.names, _1.count] }
    assert_equal 0, daemon.profile("type=heap&class=GlobalItem&seconds=0.2").samples.total
    assert_match(/history has no heaps/, daemon.get("/profile?type=heap&last=1m").body)
  end

  def test_past_its_memory_limit_the_daemon_gives_the_census_and_says_why
    target = start_heap("many", 1_500_000)
    daemon = serve(target, flags: %w[--max-memory 64MiB]).tap { _1.await(target.pid) }
    skip "a sanitizer's own memory is over the limit" if File.read("/proc/#{daemon.child.pid}/maps").include?("libasan")
    profile = daemon.profile("type=heap")

    assert_equal [[["Link"], 300_000]], profile.samples.labelled("class", "Link").map { [_1.names, _1.count] }
    assert_match(/no holders, because .* --max-memory/, profile.comments.join)
  end

  def test_record_reads_a_command_until_it_exits_and_report_knows_the_file
    path = scratch("last.pb.gz")
    finish!(RBLOUPE, "record", "--type", "heap", "--file", path, "--",
            *RUBY, "--disable-gems", "-e", "Kept = Class.new; KEPT = Array.new(1000) { Kept.new }; sleep 2")

    assert_equal [[%w[KEPT Array Kept], 1000]], Pprof.read(path).samples.labelled("class", "Kept").map { [_1.names, _1.count] }
    assert_match(/\Aheap: /, finish!(RBLOUPE, "report", path).stdout)
  end

  def test_nearly_all_objects_of_a_rails_app_have_a_holder
    RailsApp.obstacle(self)&.then { skip _1 }
    app = RailsApp.new(self, rackup: "collecting.ru", workers: 1)
    20.times { app.get("/posts") }
    live = Integer(app.get("/collect"))
    visible = read_heap(app.workers.first).samples.where { |sample| !%w[(code) (internal)].include?(sample.labels["class"]) }
    held = visible.total - visible.through("(no holder found)").total

    note "#{held} of #{live} objects have a holder"
    assert_in_epsilon live, held, 0.01
  end

  def test_misuse_names_its_cause
    pid = start_heap("none").pid
    { [] => /give --pid/, ["--pid", pid, "-o", "dump", "-d", 5] => /takes no --duration/, ["--pid", pid, "-o", "xml"] => /choices.*dump/,
      ["--pid", pid, "-f", "dump"] => /-o dump/ }.each do |flags, message|
      command = finish(RBLOUPE, "heap", *flags)
      assert_equal 2, command.status.exitstatus
      assert_match message, command.stderr
    end
  end

  private

  def size_in(line) = line.split.then { |number, unit| Float(number) * UNITS.fetch(unit) }
end
