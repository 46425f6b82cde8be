require "yaml"
require_relative "helper"
require_relative "support/probing"

# The daemon with no more rights than the shipped DaemonSet and service give it.
class DeploymentTest < EndToEndTest
  include Probing

  POD = YAML.load_file("#{ROOT}/deploy/kubernetes/daemonset.yaml")
            .dig("spec", "template", "spec", "containers", 0, "securityContext", "capabilities", "add").freeze
  SERVICE = File.read("#{ROOT}/deploy/systemd/rbloupe.service.in")[/^AmbientCapabilities=(.*)/, 1].split.freeze
  RING_KB_PER_CPU = 128
  # The allowance is the real user's, and other programs on this host take and return root's.
  OWN_ALLOWANCE = ["setpriv", "--ruid", 1_000_000 + Process.pid].freeze

  def test_the_pod_starts_beside_agents_that_have_used_up_the_allowance_for_perf_rings
    target = start_beside_agents
    assert_profiles target, confined(POD - %w[SYS_RESOURCE], "0")
  end

  def test_without_ipc_lock_it_raises_its_limit_or_names_it
    target = start_beside_agents
    bare = POD - %w[SYS_RESOURCE IPC_LOCK]
    assert_profiles target, confined(bare, "0:")
    refused = finish(*confined(bare, "0"), RBLOUPE, "record", "--pid", target.pid, "--duration", 1)
    assert_exit 1, refused
    assert_match(/locked memory.*CAP_IPC_LOCK/, refused.stderr)
  end

  def test_the_pod_and_the_service_can_attach_probes
    need_source("exceptions")
    target = start_probed("exceptions")
    [POD, SERVICE].each do |capabilities|
      daemon = serve(target, prefix: confined(capabilities, "0:"), flags: ["--always", "exceptions", *UNLIMITED])
      daemon.await(target.pid)
      Patience.wait_for("an exception") do
        ask(target, "assorted", 10, 10)
        daemon.profile("last=1m&type=exceptions").samples.total.positive?
      end
    end
  end

  private

  def start_beside_agents
    agents = (File.read("/proc/sys/kernel/perf_event_mlock_kb").to_i / RING_KB_PER_CPU) + 1
    skip "kernel.perf_event_mlock_kb would take #{agents} agents to use up" if agents > 8
    skip "perf's rings have no limit here" if File.read("/proc/sys/kernel/perf_event_paranoid").to_i.negative?
    start_target("busy.rb").tap do |target|
      agents.times { serve(target, rate: 1, flags: ["--no-history"], prefix: OWN_ALLOWANCE) }
    end
  end

  def assert_profiles(target, prefix)
    daemon = serve(target, prefix: prefix).tap { _1.await(target.pid) }
    assert_busy_in "Acme::Billing::Invoice#total", daemon.profile("seconds=0.5").samples
  end

  def confined(capabilities, locked_bytes)
    names = capabilities.map { |name| "+#{name.delete_prefix("CAP_").downcase}" }
    ["prlimit", "--memlock=#{locked_bytes}", *OWN_ALLOWANCE, "--bounding-set", ["-all", *names].join(",")]
  end
end
