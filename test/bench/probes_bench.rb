require_relative "bench"
require_relative "../e2e/support/probe_sites"
require_relative "../e2e/support/rails_app"

# What probes cost their target. Two workers do the same job on one CPU at the same time, so that the
# machine's noise falls on both alike. One is probed and the other is the control; then they swap,
# which cancels any difference between the two.
class ProbesBench < Bench
  ROUNDS = Integer(ENV.fetch("ROUNDS", 6))
  WINDOW = 3
  WARM_UP = 3
  ALLOCATION_PROBES = %w[object array hash string].freeze
  # A worker that does not grow has none of these.
  GROWTH_TYPES = %w[rss retained].freeze

  def run
    puts "CPU per job of a probed worker over its twin's: mean and standard error of #{ROUNDS} rounds " \
         "of two #{WINDOW} s windows"
    rails
    [%w[storm exceptions 2%], %w[storm exceptions 100%], %w[allocate alloc 2%]].each do |job, type, limit|
      compare("Nothing but #{type}, Ruby #{ruby_version}", job, flags: ["--max-overhead", limit]) do |daemon|
        { "--max-overhead #{limit}" => profile(daemon, type) }
      end
    end
    compare("Nothing but page faults", "fault") { |daemon| { "rss" => profile(daemon, "rss") } }
  end

  private

  def rails
    RailsApp.obstacle(self)&.then { |reason| return puts "Skipped: #{reason}." }
    puts "Skipped bpftrace: it is not on the PATH." unless which("bpftrace")
    compare("A request to the Rails app", "rails", ruby: [RbConfig.ruby]) do |daemon|
      { "no profile" => ->(_, &measure) { measure.call { sleep WINDOW } },
        "alloc (goals: 2 and 2)" => profile(daemon, "alloc"),
        "rss (goal: 0.5)" => profile(daemon, "rss"),
        "retained (goal: 3)" => profile(daemon, "retained"),
        "gc and exceptions" => profile(daemon, "gc", "exceptions"),
        "bpftrace, four probes" => (method(:bpftrace) if which("bpftrace")) }.compact
    end
  end

  # The block gives the conditions by title. Each takes a pid, and passes what is to be measured to its block.
  def compare(title, job, ruby: RUBY, flags: [])
    cpu = File.read("/proc/self/status")[/^Cpus_allowed_list:.*?(\d+)$/, 1]
    master = start("taskset", "--cpu-list", cpu, *ruby, fixture("twins.rb"), job)
    twins = master.next_report
    daemon = serve(master, rate: nil, flags: flags)
    conditions = yield daemon
    sleep WARM_UP
    rounds = Array.new(ROUNDS) do
      conditions.transform_values do |condition|
        twins.permutation.map { |pair| window(daemon, condition, *pair) } if condition
      end
    end
    puts format("%-36s %15s %13s", title, "Target", "Daemon")
    conditions.each_key { |name| print_condition(name, rounds.map { |round| round[name] }) }
  ensure
    clean_up
  end

  # Returns the ratio of CPU per job, and the daemon's CPU over the probed worker's.
  def window(daemon, condition, probed, control)
    read = -> { [*progress(probed), *progress(control), Procfs.family_cpu_seconds(daemon.child.pid)] }
    spent = nil
    condition.call(probed) do |&measured|
      before = read.call
      measured.call
      raise "the control was probed too" unless ProbeSites.new(control).untouched?

      spent = read.call.zip(before).map { |now, earlier| now - earlier }
    end
    ProbeSites.new(probed).await_untouched
    jobs, seconds, control_jobs, control_seconds, daemon_seconds = spent
    [(seconds / jobs) / (control_seconds / control_jobs), daemon_seconds / seconds]
  end

  def progress(pid) = File.binread(scratch(pid.to_s)).unpack("d2")

  # Attaching counts too. It is nil for a Ruby that lacks a type.
  def profile(daemon, *types)
    offered = Patience.wait_for("the daemon to see a Ruby") { daemon.processes.first&.fetch("types") }
    return unless (types - offered).empty?

    lambda do |pid, &measure|
      daemon.await(pid)
      profiles = nil
      measure.call do
        requests = types.map { |type| Thread.new { daemon.profile("type=#{type}&pid=#{pid}&seconds=#{WINDOW}") } }
        profiles = requests.map(&:value)
      end
      raise "the #{types.first} profile is empty" if profiles.first.samples.none? && !GROWTH_TYPES.include?(types.first)
    end
  end

  def bpftrace(pid, &measure)
    sites = ProbeSites.new(pid)
    probes = ALLOCATION_PROBES.map { |kind| "usdt:#{sites.path}:ruby:#{kind}__create" }
    peer = start("bpftrace", "-p", pid, "-e", "#{probes.join(",")} { @[probe] = count(); }")
    sites.await_probes(peer)
    measure.call { sleep WINDOW }
    peer.signal("INT")
    peer.wait
    raise "bpftrace counted nothing: #{peer}" unless peer.stdout.match?(/string__create\]: [1-9]/)
  end

  def print_condition(name, rounds)
    return puts format("  %-28s skipped: this Ruby has no source for it", name) if rounds.none?

    extra = rounds.map { |(first, _), (second, _)| 100 * (Math.sqrt(first * second) - 1) }
    mean = extra.sum / extra.size
    error = Math.sqrt(extra.sum { |value| (value - mean)**2 } / (extra.size - 1) / extra.size)
    daemon = 100 * median(rounds.flatten(1).map(&:last))
    puts format("  %-34s %+7.1f%% ± %4.1f %12.1f%%", name, mean, error, daemon)
  end
end
