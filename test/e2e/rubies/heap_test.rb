require_relative "../helper"
require_relative "../support/heaps"

class HeapTest < EndToEndTest
  include Heaps

  COUNT = 2000
  # What a programmer would look for, in order, on the path to each leak.
  HOLDERS = {
    "Constant" => ["Cache::STORE", "Hash"],
    "Global" => ["$registry", "Array"],
    "ClassVariable" => ["Registry", "@@all"],
    "ClassInstance" => ["Registry", "@items"],
    "Closure" => ["Cache::CALLBACK", "Proc", "captured in make_counter"],
    "ThreadLocal" => ["Thread", "Thread.current[:request_store]"],
    "ThreadVariable" => ["Thread", "(thread variables)"],
    "FiberLocal" => ["$fiber", "Fiber", "suspended in hold_in_fiber"],
    "Queue" => ["Cache::JOBS", "Thread::Queue"],
    "Set" => ["Cache::SEEN", "Set"],
    "Struct" => ["Cache::PAIR", ".second_half"],
    "Extended" => ["Cache::TAGGED", "String", "@notes"],
    "Complex" => ["Cache::WIDE", "@overflow"],
    "Method" => ["Registry", "(methods)", "captured in make_counter"]
  }.freeze

  def test_counts_by_class_are_rubys_own = check_counts
  def test_so_they_are_with_jemalloc = check_counts(env: jemalloc_env)
  def test_each_leak_is_named_and_is_as_large_as_what_its_release_frees = check_holders
  def test_so_it_is_with_jemalloc = check_holders(env: jemalloc_env)

  def test_counts_hold_under_constant_collection
    target = start_heap("collecting")
    3.times do
      counts = counts_of(read_heap(target).samples)
      HOLDERS.each_key { |name| assert_in_delta COUNT, counts["#{name}Item"], COUNT / 100, name }
      assert_operator counts.fetch("Garbage", 0), :<=, COUNT / 100
    end
  end

  def test_under_constant_compaction_holders_are_right_or_absent
    profile = read_heap(start_heap("compacting"))
    kept = profile.samples.labelled("class", "GlobalItem")

    assert_in_delta COUNT, kept.total, COUNT / 100
    assert_equal profile.comments.grep(/compacted/).any? ? [["GlobalItem"]] : [%w[$registry Array GlobalItem]], kept.map(&:names)
  end

  def test_garbage_is_left_out_whether_young_or_old
    profile = read_heap(start_heap("garbage"))

    assert_equal({ "GlobalItem" => COUNT }, counts_of(profile.samples).slice("GlobalItem", "Garbage"))
    assert_operator bytes_of(profile.samples), :<, 10_000_000
    assert_match(/older objects .* have no holder/, profile.comments.join)
  end

  def test_a_list_that_is_replaced_or_turned_over_all_the_time_keeps_its_objects
    target = start_heap("replacing", 50_000)
    5.times do
      samples = read_heap(target).samples
      { /\$copied/ => "GlobalItem", /\$queue/ => "QueueItem" }.each do |holder, name|
        assert_in_epsilon 50_000, samples.through(holder).labelled("class", name).total, 0.01, samples
      end
    end
  end

  def test_a_removed_class_is_its_holders_and_an_alias_shares
    samples = read_heap(start_heap("reloaded", 100)).samples

    assert_equal [[["$stale", "Array", "Model (removed)", "@rows", "Array", "GlobalItem"], 300]],
                 samples.labelled("class", "GlobalItem").map { [_1.names, _1.count] }
    assert_equal ["(shared by $alias and others)"], samples.labelled("class", "ClassInstanceItem").map { _1.names.first }
  end

  def test_a_dump_has_the_references_and_sizes_of_dump_all
    target = start_heap("holders", 50)
    evaluate(target, "GC.start; File.open(#{scratch("rubys").dump}, 'w') { |file| ObjectSpace.dump_all(output: file) }; 0")
    finish!(RBLOUPE, "heap", "--pid", target.pid, "--format", "dump", "--file", scratch("ours"))
    rubys, ours = %w[rubys ours].map { |name| File.foreach(scratch(name)).map { JSON.parse(_1.scrub) }.to_h { [_1["address"], _1] } }
    klass = rubys.values.find { |object| object["name"] == "GlobalItem" }.fetch("address")
    wanted = rubys.values.select { |object| object["class"] == klass && object["type"] == "OBJECT" }
    2.times { wanted |= wanted.flat_map { |object| rubys.values_at(*object["references"]) }.compact }
    wanted.select! { |object| %w[OBJECT STRING ARRAY HASH].include?(object["type"]) }
    essence = ->(object) { [*object.values_at("address", "type", "class", "memsize"), object["references"]&.uniq&.sort] }

    assert_operator wanted.size, :>, 500
    assert_equal "GlobalItem", ours[klass]["name"]
    assert_empty wanted.map(&essence) - ours.values.map(&essence)
  end

  private

  def check_counts(**options)
    target = start(*ruby_command("heap.rb", "counts", 200), **options)
    expected = target.next_report
    [[], ["--census"]].each do |flags|
      assert_equal expected.sort, counts_of(read_heap(target, *flags).samples).except("(code)", "(internal)").sort, flags
    end
  end

  def check_holders(**options)
    target = start_heap("holders", **options)
    samples = read_heap(target).samples
    freed = evaluate(target, "release_all")

    HOLDERS.each do |name, holders|
      items = samples.labelled("class", "#{name}Item")
      assert_equal [1, COUNT], [items.count, items.total], -> { "#{name}: #{items}" }
      path = items.first.names
      assert_equal holders, path & holders, name
      held = samples.where { |sample| sample.names.first(path.index(holders.last) + 1) == path[0..path.index(holders.last)] }
      assert_in_epsilon freed.fetch(name), bytes_of(held), 0.05, name
    end
  end
end
