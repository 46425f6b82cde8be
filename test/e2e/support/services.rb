require "socket"
require_relative "harness"

# Real servers on loopback, each with its own port and files. They end with the harness's other children.
module Services
  GEMS = %w[pg redis sidekiq].freeze
  AS_NOBODY = %w[setpriv --reuid 65534 --regid 65534 --clear-groups].freeze

  Service = Struct.new(:child, :port, :url) do
    def peer = "127.0.0.1:#{port}"
  end

  # Debian keeps the server's programs off the PATH.
  def self.postgres_programs = Dir["/usr/lib/postgresql/*/bin"].max_by { |path| path[/\d+/].to_i }

  # Why they cannot run here, or nil.
  def services_obstacle
    missing = GEMS.select { |name| Gem::Specification.find_all_by_name(name).empty? }.map { |name| "ruby-#{name}" }
    missing << "redis-server" unless which("redis-server")
    missing << "postgresql" unless Services.postgres_programs
    "this test needs #{missing.join(", ")}" if missing.any?
  end

  def start_redis
    port = unused_port
    child = start("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", scratch)
    child.wait_for("its port") { child.stdout.include?("Ready to accept connections") }
    Service.new(child, port, "redis://127.0.0.1:#{port}/0")
  end

  # It refuses to run as root. Its backends leave its process group, but end when it does.
  # Killed, it would leave a segment of shared memory behind, were that not in a namespace of its own.
  def start_postgres
    port = unused_port
    data = scratch("postgres-#{port}")
    FileUtils.chmod(0o755, scratch)
    FileUtils.mkdir(data)
    FileUtils.chown(65_534, 65_534, data)
    finish!(*AS_NOBODY, "#{Services.postgres_programs}/initdb", "--pgdata", data, "--username", "test",
            "--auth", "trust", "--no-sync", "--no-locale", "--encoding", "UTF8")
    settings = { listen_addresses: "127.0.0.1", port: port, unix_socket_directories: "", fsync: "off",
                 shared_buffers: "16MB", dynamic_shared_memory_type: "mmap", client_connection_check_interval: 200 }
    child = start("unshare", "--ipc", *AS_NOBODY, "#{Services.postgres_programs}/postgres", "-D", data,
                  *settings.map { |name, value| "--#{name}=#{value}" })
    child.wait_for("its port") { child.stderr.include?("ready to accept connections") }
    Service.new(child, port, "postgresql://test@127.0.0.1:#{port}/postgres")
  end

  # Its gems are the distribution's, so it runs on the system Ruby. `jobs` is a fixture that defines them.
  def start_sidekiq(jobs, redis, concurrency: 2, env: {})
    start("sidekiq", "--require", fixture(jobs), "--concurrency", concurrency, "--environment", "production",
          env: { "REDIS_URL" => redis.url }.merge(env))
  end

  private

  def unused_port = TCPServer.open("127.0.0.1", 0) { |server| server.addr[1] }
end
