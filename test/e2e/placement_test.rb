require_relative "helper"

# Targets go into real control groups, named as systemd and the container runtimes name theirs.
class PlacementTest < EndToEndTest
  ID = "5e" * 32
  BUSY = "Acme::Billing::Invoice#total".freeze

  def teardown
    super
  ensure
    groups.reverse_each { |path| Patience.wait_for("#{path} to empty") { remove_group(path) } }
  end

  %w[cgroup cgroup2].each do |version|
    define_method("test_a_unit_names_its_service_on_#{version}") do
      assert_labels({ "unit" => "shop.service", "service" => "shop" },
                    start_in(version, "system.slice/shop.service"))
    end

    { containerd: "cri-containerd-#{ID}.scope", crio: "crio-#{ID}.scope", cgroupfs: ID }.each do |runtime, name|
      define_method("test_a_pod_under_#{runtime}_on_#{version}") do
        link = "mkdir /var/log/containers && ln -s gone /var/log/containers/web-7d9_shop_app-server-#{ID}.log"
        assert_labels({ "container_id" => ID, "pod" => "web-7d9", "namespace" => "shop",
                        "container" => "app-server", "service" => "app-server" },
                      start_in(version, "kubepods.slice/#{name}"), runtime_files: link)
      end
    end

    define_method("test_a_docker_container_on_#{version}") do
      directory = "/var/lib/docker/containers/#{ID}"
      config = %(mkdir -p #{directory} && echo '{"Name": "/mailer"}' >#{directory}/config.v2.json)
      assert_labels({ "container_id" => ID, "container" => "mailer", "service" => "mailer" },
                    start_in(version, "docker/#{ID}"), runtime_files: config)
    end
  end

  def test_kamals_labels_name_the_service_without_the_version
    directory = "/var/lib/docker/containers/#{ID}"
    name = "shop-web-1a2b_replaced_3c4d"
    config = JSON.generate(Name: "/#{name}", Config: { Labels: { service: "shop", role: "web", destination: "" } })
    assert_labels({ "container_id" => ID, "container" => name, "service" => "shop-web" },
                  start_in("cgroup2", "docker/#{ID}"),
                  runtime_files: "mkdir -p #{directory} && echo '#{config}' >#{directory}/config.v2.json")
  end

  def test_the_environment_comes_before_the_unit
    assert_labels({ "unit" => "shop.service", "service" => "checkout" },
                  start_in("cgroup2", "shop.service", env: { "DD_SERVICE" => "checkout" }))
  end

  private

  def groups = @groups ||= []

  def remove_group(path)
    Dir.rmdir(path)
  rescue Errno::EBUSY
    false
  end

  def hierarchy(version)
    mounts = File.readlines("/proc/mounts").map(&:split).select { |fields| fields[2] == version }
    mount = mounts.find { |fields| version == "cgroup2" || fields[3].include?("name=systemd") }
    mount ? mount[1] : skip("this system has no #{version} hierarchy for systemd")
  end

  def start_in(version, path, env: {})
    directory = "rbloupe-test-#{Process.pid}/#{path}".split("/").reduce(hierarchy(version)) do |parent, name|
      "#{parent}/#{name}".tap { |group| groups << group if Dir.mkdir(group) }
    end
    enter = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', directory]
    start_target("busy.rb", ruby: [*enter, *RUBY], env: env)
  end

  # The runtime's files exist only in the daemon's own mount namespace.
  def assert_labels(expected, target, runtime_files: "true")
    mounts = "mount -t tmpfs none /var/log && mount -t tmpfs none /var/lib && #{runtime_files}"
    daemon = serve(target, prefix: ["unshare", "--mount", "sh", "-c", %(#{mounts} && exec "$@"), "sh"])
    keys = %w[service unit container_id container pod namespace]

    assert_equal expected, daemon.await(target.pid).slice(*keys)
    samples = daemon.profile("seconds=0.2&#{URI.encode_www_form(expected)}").samples
    assert_busy_in BUSY, samples
    assert_equal [expected], samples.map { |sample| sample.labels.slice(*keys) }.uniq
    in_parallel(expected.keys) { |key| daemon.profile("seconds=0.1&#{key}=other").samples.total }
      .each { |total| assert_equal 0, total }
  end
end
