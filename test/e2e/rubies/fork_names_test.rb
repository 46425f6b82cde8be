require_relative "../helper"

# Forks may share the names of the code that they inherited, and of no other.
class ForkNamesTest < EndToEndTest
  SIBLINGS = 3
  VISIT = "Object#visit".freeze
  LEAF = "Object#leaf".freeze
  TAG = /Aaa|Bbb|Ccc|Ddd/

  Twin = Struct.new(:pid, :tag, :address, :stacks)

  def test_siblings_forked_under_the_daemon = check(:before)
  def test_siblings_forked_before_the_daemon_started = check(:after)
  def test_a_master_that_defines_twins_under_the_daemon = check(:before, "master")
  def test_a_master_that_defined_twins_before_the_daemon_started = check(:after, "master")

  private

  def check(attached, *master_too)
    master = start_target("fork_twins.rb", *master_too)
    daemon = serve_until_named(master) if attached == :before
    master.tell("go")
    twins = Array.new(SIBLINGS + master_too.size) { Twin.new(*master.next_report) }
    assert_operator twins.map(&:address).uniq.size, :<, twins.size, "no two classes have the same address"
    daemon ||= serve(master)
    twins.each { |twin| daemon.await(twin.pid) }
    daemon.profile("seconds=1.5")
    # History has the first samples too.
    samples = daemon.profile("last=1m").samples
    twins.each { |twin| assert_own_names twin, samples.labelled("pid", twin.pid) }
  end

  # So that the daemon has the master's names to lend, those of the code that will be freed included.
  def serve_until_named(master)
    serve(master).tap do |daemon|
      daemon.await(master.pid)
      samples = daemon.profile("seconds=0.5").samples
      %w[Inherited#doomed0 Inherited#replaced Inherited#shared].each do |name|
        assert samples.through(name).any?, -> { "no #{name} in #{samples}" }
      end
    end
  end

  def assert_own_names(twin, samples)
    foreign = samples.where { |sample| sample.frames.join.scan(TAG).any? { |tag| tag != twin.tag } }
    assert_equal 0, foreign.total, -> { "another's names in #{twin.tag}: #{foreign}" }

    # Wherever the leaf was reached from `live`, so that a wrong name for `visit` hides nothing.
    working = without_faults(samples.through("Object#live").through(LEAF))
    stacks = working.map { |sample| sample.frames.drop_while { |frame| frame.name != VISIT }.take_while { |frame| frame.name != LEAF } }
    assert_equal ["own_#{twin.tag}.rb"], stacks.map { |frames| frames.first&.file }.uniq, working.to_s
    assert_equal twin.stacks.sort, stacks.map { |frames| frames.drop(1).map(&:to_a) }.uniq.sort
  end
end
