# A host of its own, as far as the network goes. It has no way to this machine's interfaces.
class NetworkNamespace
  attr_reader :pid

  # Why two cannot be made and joined here, or nil.
  def self.obstacle(harness)
    missing = %w[ip unshare nsenter].reject { |program| harness.which(program) }
    return "network namespaces need #{missing.join(", ")}" if missing.any?

    trial = harness.finish(*%w[unshare --net sh -ec], "ip link add type veth; ip address add fd00::1/64 dev veth0")
    "no veth pair with IPv6 in a new network namespace: #{trial.stderr}" unless trial.status.success?
  end

  def initialize(harness)
    @harness = harness
    holder = harness.start(*%w[unshare --net sh -ec], "ip link set lo up; echo true; exec sleep infinity")
    holder.next_report
    @pid = holder.pid
  end

  # What runs a command inside.
  def prefix = ["nsenter", "--net=/proc/#{pid}/ns/net"]

  def connect(other, addresses, other_addresses)
    ip "link add name eth0 type veth peer name eth0 netns #{other.pid}"
    bring_up(addresses)
    other.bring_up(other_addresses)
    [self, other].each { |side| side.await_link }
  end

  protected

  def bring_up(addresses)
    ip(*addresses.map { |address| "address add #{address} dev eth0 #{"nodad" if address.include?(":")}" },
       "link set eth0 up")
  end

  def await_link = Patience.wait_for("the link") { ip("link show eth0").include?("state UP") }

  private

  def ip(*commands)
    @harness.finish!(*prefix, "sh", "-ec", commands.map { |command| "ip #{command}" }.join("\n")).stdout
  end
end
