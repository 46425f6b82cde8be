require "json"
require "openssl"
require "securerandom"
require "socket"

# A real etcd, API server, scheduler and DaemonSet controller, on loopback.
class ControlPlane
  TOOLS = ENV.fetch("KUBE_TOOLS")

  def self.free_ports(count)
    servers = Array.new(count) { TCPServer.new("127.0.0.1", 0) }
    servers.map { |server| server.addr[1] }.tap { servers.each(&:close) }
  end

  attr_reader :port

  def initialize(harness)
    @harness = harness
    @token = SecureRandom.hex
    @port, *etcd_ports = ControlPlane.free_ports(3)
    start_api_server(start_etcd(*etcd_ports))
    start_client "kube-scheduler"
    start_client "kube-controller-manager", "--controllers=daemonset,serviceaccount"
  end

  def kubectl(*args) = @harness.finish(*kubectl_command, *args)
  def kubectl!(*args) = @harness.finish!(*kubectl_command, *args)
  def get(*args) = JSON.parse(kubectl!("get", "--output=json", *args).stdout)

  # For a client that reaches the API server at this address.
  def kubeconfig(address)
    cluster = { server: "https://#{address}", "tls-server-name": "kubernetes",
                "certificate-authority-data": [File.read(certificate)].pack("m0") }
    JSON.generate(apiVersion: "v1", kind: "Config", "current-context": "test",
                  clusters: [{ name: "test", cluster: cluster }],
                  users: [{ name: "test", user: { token: @token } }],
                  contexts: [{ name: "test", context: { cluster: "test", user: "test" } }])
  end

  private

  def certificate = @harness.scratch("certificates/apiserver.crt")
  def write(name, text) = @harness.scratch(name).tap { |path| File.write(path, text) }
  def local_kubeconfig = @local_kubeconfig ||= write("kubeconfig", kubeconfig("127.0.0.1:#{port}"))
  def start(program, *args) = @harness.start("#{TOOLS}/#{program}", *args)

  def kubectl_command
    ["#{TOOLS}/kubectl", "--kubeconfig=#{local_kubeconfig}", "--cache-dir=#{@harness.scratch("kubectl")}"]
  end

  def start_etcd(*ports)
    client, peer = ports.map { |number| "http://127.0.0.1:#{number}" }
    start "etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--listen-client-urls=#{client}",
          "--advertise-client-urls=#{client}", "--listen-peer-urls=#{peer}",
          "--initial-advertise-peer-urls=#{peer}", "--initial-cluster=default=#{peer}"
    client
  end

  def start_api_server(etcd)
    key = write("accounts.key", OpenSSL::PKey::RSA.new(2048).to_pem)
    tokens = write("tokens.csv", "#{@token},test,test,system:masters\n")
    server = start "kube-apiserver", "--etcd-servers=#{etcd}", "--cert-dir=#{File.dirname(certificate)}",
                   "--bind-address=127.0.0.1", "--secure-port=#{port}", "--advertise-address=127.0.0.1",
                   "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
                   "--token-auth-file=#{tokens}", "--authorization-mode=RBAC",
                   "--service-account-issuer=test", "--service-account-key-file=#{key}",
                   "--service-account-signing-key-file=#{key}",
                   # The controller that lifts this taint from a new node does not run.
                   "--disable-admission-plugins=TaintNodesByCondition"
    server.wait_for("readiness") do
      sleep 0.5
      File.size?(certificate) && kubectl("get", "--raw=/readyz").status.success?
    end
  end

  def start_client(program, *args)
    start program, "--kubeconfig=#{local_kubeconfig}", "--secure-port=0", "--leader-elect=false", *args
  end
end
