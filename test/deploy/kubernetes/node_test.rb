require "net/http"
require_relative "../../e2e/helper"
require_relative "node"
require_relative "overlay"

# The shipped DaemonSet on a real kubelet. Emulation is slow and uneven, so this checks names and
# never rates. It is one test because a node takes minutes to boot.
class NodeTest < EndToEndTest
  STACK = ["Checkout#支払", "Checkout#réglé", "Checkout#pay", "Billing::Invoice#total"].freeze

  def test_the_daemon_set_profiles_a_ruby_pod
    @cluster = ControlPlane.new(self)
    @node = Node.new(self, @cluster)
    @cluster.kubectl!("apply", "--kustomize", "#{ROOT}/deploy/kubernetes")
    ready_container("rbloupe")
    # Only now, so that its names are news to a running daemon.
    @cluster.kubectl!("apply", "--filename", "#{__dir__}/ruby-pod.yaml")
    labels = { "namespace" => "shop", "pod" => "checkout-7d9f8-x2x4z", "container" => "web-app",
               "service" => "web-app", "container_id" => ready_container("shop")["containerID"].split("//").last }

    samples = samples_in(STACK.last)
    note "#{@cluster.get("node/node").dig("status", "nodeInfo", "kernelVersion")}: #{samples}"
    assert_equal [STACK], samples.map { |sample| sample.names & STACK }.uniq
    assert_equal [labels], samples.map { |sample| sample.labels.slice(*labels.keys) }.uniq
    assert_equal [labels], JSON.parse(get("/processes")).map { |process| process.slice(*labels.keys) }
    refute_empty profile(labels).to_a
    assert_empty profile("namespace" => "default").to_a

    assert_match(/^rbloupe_ruby_threads\{.*pod="#{labels["pod"]}".*\} 1$/, get("/metrics"))
    note get("/metrics")[/^process_resident_memory_bytes .*/]

    assert_equal 0, ready_container("rbloupe")["restartCount"]
    assert_rolls_over_to_a_token labels
  end

  private

  # The new pod also has to find a Ruby that was there before it.
  def assert_rolls_over_to_a_token(labels)
    old = ready_container("rbloupe")["containerID"]
    overlay = Overlay.new(self)
    @cluster.kubectl!("apply", "--kustomize", overlay.path)
    @node.wait_for("a new pod") { ready_container("rbloupe")["containerID"] != old }
    assert_equal "401", request("/processes").code

    @headers = { "Authorization" => "Bearer #{overlay.token}" }
    assert_equal [labels], samples_in(STACK.last).map { |sample| sample.labels.slice(*labels.keys) }.uniq
  end

  def request(path) = Net::HTTP.start("127.0.0.1", @node.port, nil) { |http| http.get(path, @headers) }
  def get(path) = request(path).tap(&:value).body
  def profile(filters = {}) = Pprof.new(get("/profile?#{URI.encode_www_form(seconds: 5, **filters)}")).samples

  def samples_in(name)
    samples = Samples.new
    Patience.wait_for(-> { "samples in #{name} among #{samples}\n#{get("/processes")}" }) do
      ready_container("shop")
      (samples += profile).through(name).total >= 20
    end
    samples.through(name)
  end

  # The status of the namespace's only container, once it is ready.
  def ready_container(namespace)
    @node.wait_for("a ready pod in #{namespace}") do
      status = @cluster.get("pods", "--namespace", namespace).dig("items", 0, "status", "containerStatuses", 0)
      flunk "the pod in #{namespace} ended: #{status}" if status&.dig("lastState", "terminated")
      status if status&.fetch("ready")
    end
  end
end
