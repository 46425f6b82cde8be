require "yaml"
require_relative "../../e2e/helper"
require_relative "control_plane"
require_relative "overlay"

# What a real API server makes of deploy/kubernetes. It is one test because starting it is slow.
class ManifestsTest < EndToEndTest
  # No kubelet stands behind it, but the controllers place a pod on it all the same.
  NODE = { apiVersion: "v1", kind: "Node", metadata: { name: "node", labels: { "kubernetes.io/os": "linux" } },
           spec: { taints: [{ key: "dedicated", effect: "NoSchedule" }] },
           status: { allocatable: { cpu: "1", memory: "1Gi", pods: "1" } } }.freeze

  def test_the_pod_is_admitted_and_scheduled_with_few_privileges
    @cluster = ControlPlane.new(self)
    apply "#{ROOT}/deploy/kubernetes"
    @cluster.kubectl!("create", "--filename", json_file(NODE))
    spec = scheduled_pod["spec"]
    assert_equal 1, spec["containers"].size

    assert_sees_the_node spec
    assert_confined spec["containers"].first
    assert_operable spec["containers"].first
    assert_needs_its_security_level spec
    assert_scrapers_find_the_pod
    assert_the_documented_overlay_applies
  end

  private

  def apply(path) = @cluster.kubectl!("apply", "--validate=strict", "--warnings-as-errors", "--kustomize", path)
  def json_file(object) = scratch("#{object[:kind]}.json").tap { |path| File.write(path, JSON.generate(object)) }

  def scheduled_pod
    Patience.wait_for(-> { "a scheduled pod:\n#{@cluster.kubectl!("events", "--namespace=rbloupe").stdout}" }) do
      sleep 0.5
      @cluster.get("pods", "--namespace=rbloupe")["items"].find { |pod| pod.dig("spec", "nodeName") }
    end
  end

  def assert_sees_the_node(spec)
    assert_equal [true, true, nil], spec.values_at("hostPID", "hostNetwork", "hostIPC")
    # A service account's token would be a third volume.
    assert_equal %w[/var/log/containers /var/lib/rbloupe], spec["volumes"].map { |volume| volume.dig("hostPath", "path") }
    assert_equal [["/var/log/containers", true], ["/var/lib/rbloupe", nil]],
                 spec.dig("containers", 0, "volumeMounts").map { |mount| mount.values_at("mountPath", "readOnly") }
  end

  def assert_confined(container)
    context = container["securityContext"]
    assert_equal [false, false, true],
                 context.values_at("privileged", "allowPrivilegeEscalation", "readOnlyRootFilesystem")
    assert_equal ["ALL"], context.dig("capabilities", "drop")
    assert_equal %w[DAC_READ_SEARCH IPC_LOCK PERFMON SYS_ADMIN SYS_PTRACE SYS_RESOURCE],
                 context.dig("capabilities", "add").sort
    assert_equal "RuntimeDefault", context.dig("seccompProfile", "type")
    assert_equal({ "type" => "spc_t" }, context["seLinuxOptions"])
  end

  def assert_operable(container)
    assert_equal ENV.fetch("KUBE_IMAGE"), container["image"], "not the image that `make image` builds"
    assert_includes container["env"], { "name" => "RBLOUPE_LISTEN", "value" => ":9090" }
    assert_equal [["http", 9090]], container["ports"].map { |port| port.values_at("name", "hostPort") }
    %w[startupProbe readinessProbe livenessProbe].each do |probe|
      assert_equal %w[http /healthz], container.dig(probe, "httpGet").values_at("port", "path")
    end
    %w[requests limits].each { |kind| assert_equal %w[cpu memory], container.dig("resources", kind).keys.sort }
  end

  # This also shows that admission was at work when it let the pod in.
  def assert_needs_its_security_level(spec)
    label = "pod-security.kubernetes.io/enforce"
    assert_equal "privileged", @cluster.get("namespace/rbloupe").dig("metadata", "labels", label)
    @cluster.kubectl!("create", "--filename", json_file(apiVersion: "v1", kind: "Namespace",
                                                        metadata: { name: "strict", labels: { label => "baseline" } }))
    @cluster.kubectl!("wait", "--for=create", "--namespace=strict", "serviceaccount/default")
    pod = json_file(apiVersion: "v1", kind: "Pod", metadata: { name: "copy", namespace: "strict" }, spec: spec)
    assert_match(/violates PodSecurity.*hostPID/, @cluster.kubectl("create", "--filename", pod).stderr)
  end

  def assert_scrapers_find_the_pod
    parca = YAML.load_file("#{ROOT}/deploy/scrape/parca-kubernetes.yaml").dig("scrape_configs", 0, "kubernetes_sd_configs", 0)
    alloy = File.read("#{ROOT}/deploy/scrape/alloy-kubernetes.alloy")
    [[parca.dig("namespaces", "names", 0), parca.dig("selectors", 0, "label")],
     [alloy[/\bnames *= \["(.+)"\]/, 1], alloy[/\blabel *= "(.+)"/, 1]]].each do |namespace, selector|
      assert_equal 1, @cluster.get("pods", "--namespace", namespace, "--selector", selector)["items"].size
    end
  end

  def assert_the_documented_overlay_applies
    apply Overlay.new(self).path
    spec = @cluster.get("daemonset/rbloupe", "--namespace=rbloupe").dig("spec", "template", "spec")
    assert_equal %w[RBLOUPE_LISTEN RBLOUPE_MAX_MEMORY RBLOUPE_TOKEN_FILE],
                 spec.dig("containers", 0, "env").map { |pair| pair["name"] }.sort
    secret = spec["volumes"].filter_map { |volume| volume.dig("secret", "secretName") }.first
    assert_equal ["token"], @cluster.get("secret/#{secret}", "--namespace=rbloupe")["data"].keys
  end
end
