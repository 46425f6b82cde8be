require_relative "helper"
require_relative "support/probing"

class ProbeLifetimeTest < EndToEndTest
  include Probing

  def setup
    need_source("exceptions")
    @target = start_probed("exceptions", env: { "COMMAND" => JSON.generate(ruby_command("probes/exceptions.rb")) })
    @sites = ProbeSites.new(@target.pid)
  end

  def test_probes_are_there_only_during_a_request_and_never_in_a_bystander
    bystander = ProbeSites.new(start_probed("exceptions").pid)
    daemon = serve_all(@target)
    Probing.sources(self).reject { |_, source| source == "sampling" }.each do |type, source|
      assert @sites.untouched?, -> { "before #{type}: #{@sites}" }
      reply = request(daemon, "type=#{type}&seconds=1")
      daemon.child.wait_for("probes for #{type}") { @sites.patches.any? && (source != "usdt" || @sites.enabled.any?) }
      assert bystander.untouched?, -> { "during #{type}: #{bystander}" }
      reply.join
      @sites.await_untouched
    end
  end

  def test_they_are_gone_after_the_daemon_is_killed
    daemon = serve_all(@target, flags: %w[--always gc,exceptions])
    @sites.await_probes(daemon.child)
    assert_includes @sites.enabled, "raise" if source_of("exceptions") == "usdt"
    daemons.delete(daemon).child.kill

    @sites.await_untouched
    assert_equal 10, ask(@target, "repeat 10")
  end

  # A fork copies its parent's memory, with the probes in it.
  def test_they_are_gone_from_a_worker_that_was_forked_meanwhile
    _, worker = record_during("exceptions", @target) { await_probed(ask(@target, "fork_worker")) }

    [@sites, ProbeSites.new(worker)].each(&:await_untouched)
    assert_equal 10, ask(@target, "repeat 10")
  end

  def test_a_worker_is_covered_after_its_fork_and_after_an_exec
    profile, worker = record_during("exceptions", @target, *UNLIMITED) do
      ask(@target, "repeat 100")
      await_probed(ask(@target, "fork_worker"))
      ask(@target, "repeat 20")
      await_probed(ask(@target, "exec_anew")).tap { ask(@target, "repeat 3") }
    end

    assert_equal({ @target.pid => 100, worker => 23 }, declined_by_pid(profile))
  end

  def test_a_process_is_covered_after_an_exec_by_another_thread
    profile, = record_during("exceptions", @target, *UNLIMITED) do
      await_probed(ask(@target, "exec_from_thread"))
      ask(@target, "repeat 3")
    end

    assert_equal({ @target.pid => 3 }, declined_by_pid(profile))
  end

  def test_overlapping_requests_each_get_every_event_of_their_own_window
    daemon = serve_all(@target)
    short, long = [2, 4].map { |seconds| request(daemon, "type=exceptions&seconds=#{seconds}") }
    @sites.await_probes(daemon.child)
    ask(@target, "repeat 100")
    short.join
    ask(@target, "repeat 20")

    assert_equal [100, 120], [short, long].map { |reply| reply.value.samples.total }
  end

  def test_a_pid_filter_probes_only_that_process
    other = start_probed("exceptions")
    daemon = serve_all(@target, other)
    reply = request(daemon, "type=exceptions&seconds=2&pid=#{@target.pid}")
    @sites.await_probes(daemon.child)
    ProbeSites.new(other.pid).then { |sites| assert sites.untouched?, -> { sites.to_s } }
    [@target, other].each { |child| ask(child, "repeat 100") }

    assert_equal({ @target.pid => 100 }, declined_by_pid(reply.value))
  end

  private

  def serve_all(*targets, flags: [])
    serve(*targets, flags: ["--allow-call-probes", *UNLIMITED, *flags])
      .tap { |daemon| targets.each { |target| daemon.await(target.pid) } }
  end

  def request(daemon, query) = Thread.new { daemon.profile(query) }

  # Inherited probes look like its own, so only time tells: ten times the delay that is allowed.
  def await_probed(pid)
    sleep 0.5
    ProbeSites.new(pid).await_probes(children.last)
    pid
  end

  def declined_by_pid(profile)
    counts_by(profile.samples.labelled("class", "Billing::Declined")) { |sample| sample.labels["pid"].to_i }
  end
end
