require_relative "history_files"

# For tests of --push. History takes the same windows, so it says what should have arrived.
module Pushing
  NO_PROXY = { "no_proxy" => "*" }.freeze

  def start_service(name, *fixture) = start_target(*fixture, env: { "RBLOUPE_SERVICE" => name, "DD_VERSION" => "v1" })
  def new_history = HistoryFiles.new(scratch("pushed-#{SecureRandom.hex(4)}"))
  def secret(text) = scratch("secret-#{text.hash}").tap { File.write(_1, text) }
  def history_of(daemon) = histories.fetch(daemon)

  # For a daemon that is to sample nothing.
  def no_ruby = start("sleep", "infinity")

  def serve_pushing(url, *targets, history: new_history, flags: [], env: {}, **options)
    serve(*targets, flags: ["--push", url, *history.flags, *flags], env: NO_PROXY.merge(env), **options)
      .tap { |daemon| histories[daemon] = history }
  end

  def stop(daemon)
    daemon.child.signal("TERM")
    assert_exit 0, daemon.child
  end

  # All that a daemon which has ended left in its history.
  def kept(daemon, type = "cpu")
    readers[daemon] ||= serve(no_ruby, flags: history_of(daemon).flags)
    readers[daemon].profile("type=#{type}&last=3h").samples
  end

  # Writes `count` windows of CPU time that begin `age` seconds ago, and returns when each begins.
  def plant(history, count, age:, first: 1, &block)
    from = ((HistoryFiles.now_ms / HistoryFiles::WINDOW_MS) - (age / 10)) * HistoryFiles::WINDOW_MS
    history.replay(count, from: from, first: first, &block)
    Array.new(count) { from + (_1 * HistoryFiles::WINDOW_MS) }
  end

  def progress_path(history) = "#{history.path}/push.json"

  # As a daemon leaves it that could not push these windows.
  def owe(history, starts)
    owed = { type: "cpu", gaps: [[starts.first, starts.last + HistoryFiles::WINDOW_MS, 0, 0]] }
    File.write(progress_path(history), JSON.generate(version: 1, through: {}, owed: [owed]))
  end

  private

  def histories = @histories ||= {}
  def readers = @readers ||= {}
end
