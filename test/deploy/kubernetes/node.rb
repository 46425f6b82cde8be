require "fileutils"
require_relative "control_plane"

# A guest with systemd, containerd and a kubelet. Its only ways in and out are two forwarded ports:
# its own 9090, and the API server.
class Node
  KERNEL = ENV.fetch("KUBE_KERNEL")
  DISK = ENV.fetch("KUBE_DISK")
  IMAGES = ENV.fetch("KUBE_IMAGES")
  API_SERVER = "10.0.2.100:6443".freeze
  # It only turns a hang into a failure.
  LIMIT = Integer(ENV.fetch("VM_TIMEOUT", 1200))

  # Leads to the node's port 9090, from what the node takes for a neighbouring host.
  attr_reader :port

  def initialize(harness, control_plane)
    @job = harness.scratch("job")
    @port, = ControlPlane.free_ports(1)
    FileUtils.cp_r("#{__dir__}/guest", @job)
    FileUtils.cp(Dir["#{IMAGES}/*.tar"], @job)
    File.write("#{@job}/kubeconfig", control_plane.kubeconfig(API_SERVER))
    @deadline = Patience.now + LIMIT
    @guest = harness.start(*qemu_command(control_plane.port))
  end

  # Returns the block's first true value.
  def wait_for(what)
    until (value = yield)
      raise "gave up waiting for #{what}\n#{self}" if Patience.now > @deadline || !@guest.running?

      sleep 2
    end
    value
  end

  def to_s
    logs = Dir["#{@job}/*.log"].map { |path| "#{File.basename(path)}:\n#{File.readlines(path).last(20).join}" }
    ["The console:", @guest.stdout, @guest.stderr, *logs].join("\n").scrub
  end

  private

  def qemu_command(api_port)
    network = ["user", "model=virtio-net-pci", "restrict=on", "ipv6=off",
               "hostfwd=tcp:127.0.0.1:#{port}-10.0.2.15:9090",
               "guestfwd=tcp:#{API_SERVER}-cmd:busybox nc 127.0.0.1 #{api_port}"]
    ["qemu-system-x86_64", "-accel", "tcg", "-smp", 2, "-m", "2G", "-nic", network.join(","),
     "-display", "none", "-serial", "stdio", "-no-reboot",
     "-kernel", "#{KERNEL}/vmlinuz", "-initrd", "#{KERNEL}/initrd",
     "-append", "console=ttyS0 loglevel=1 panic=-1 rdinit=/init-disk systemd.unit=job.service systemd.show_status=0",
     "-drive", "file=#{DISK},format=raw,if=virtio,snapshot=on",
     "-virtfs", "local,path=#{@job},mount_tag=job,security_model=none"]
  end
end
