require_relative "helper"
require_relative "../builds/support/doctor"

# In a supported Ruby, `rbloupe doctor` finds everything. Repeated for each Ruby and build.
class DoctorProcessTest < EndToEndTest
  include Doctor

  TOPICS = ["Ruby", "layout", "VM", "method names", "class names", "threads", "thread names",
            "collector", "samples", "profile types"].freeze
  PROBED_TYPES = %w[gc alloc exceptions require calls retained].freeze

  def test_idle = assert_match(/idle/, examine(start_target("idle.rb").pid)["samples"].text)
  def test_busy = assert_match(/\A[1-9]/, examine(start_target("busy.rb").pid)["samples"].text)
  def test_threads = examine(start_target("threads.rb").pid)

  def test_forked
    parent = start_target("forker.rb")
    parent.tell("fork")
    examine(parent.next_report)
  end

  private

  def examine(pid)
    _, process = doctor("--pid", pid, status: 0)
    version = ruby_version

    assert_empty process.except(*PROBED_TYPES).reject { |_, finding| finding.verdict == "ok" }
    assert_empty TOPICS - process.keys
    assert_match(/\A#{version}, /, process["Ruby"].text)
    assert_match(/\A#{version[/\d+\.\d+/]}( as of [\d-]+)?, proven/, process["layout"].text)
    assert_match(/found by (symbol|search)/, process["VM"].text)
    assert_match(/\bcpu\b/, process["profile types"].text)
    assert_match(/source: faults/, process["rss"].text)
    offered = process["profile types"].text.split(", ")
    PROBED_TYPES.each do |type|
      expected = offered.include?(type) ? ["ok", /source: (usdt|uprobe|sampling)/] : ["warn", /not available: \w/]
      assert_finding(*expected, process[type])
    end
    process
  end
end
