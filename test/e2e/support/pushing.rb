# For tests of --push. History takes the same windows, so its files say what should have arrived.
module Pushing
  NO_PROXY = { "no_proxy" => "*" }.freeze

  def start_service(name, *fixture) = start_target(*fixture, env: { "RBLOUPE_SERVICE" => name })

  def serve_pushing(url, *targets, flags: [], **options)
    directory = scratch("pushed-#{children.size}")
    serve(*targets, flags: ["--push", url, "--data-dir", directory, *flags], env: NO_PROXY, **options)
      .tap { |daemon| data_directories[daemon] = directory }
  end

  def window_files(daemon, type = "cpu") = Dir["#{data_directories.fetch(daemon)}/v1/#{type}-10s-*.pb.gz"]
  def windows(...) = window_files(...).map { |path| Pprof.read(path).samples }
  def kept(...) = windows(...).sum(Samples.new)

  private

  def data_directories = @data_directories ||= {}
end
