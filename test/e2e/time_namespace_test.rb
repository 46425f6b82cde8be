require "time"
require_relative "helper"
require_relative "support/history_files"
require_relative "support/probing"
require_relative "support/timing"
require_relative "../builds/support/doctor"

# rbloupe under monotonic and boot clocks that are not the kernel's, whose own time stamps every sample.
class TimeNamespaceTest < EndToEndTest
  include Doctor
  include Probing
  include Timing

  BUSY = "Acme::Billing::Invoice#total".freeze

  def test_record_of_a_command_has_its_cpu_time
    namespaces.each do |prefix|
      recorder = finish!(*prefix, RBLOUPE, "record", "--rate", 999, "--file", scratch("out.pprof"), "--",
                         *ruby_command("split.rb", 0.5))
      profile = Pprof.read(scratch("out.pprof"))

      assert_most_sampled recorder.next_report["total"], profile.samples
      assert_in_delta Time.now.to_f, (profile.time_nanos + profile.duration_nanos) / 1e9, 5
    end
  end

  def test_exceptions_are_counted_and_calls_traced_at_the_time_of_day
    need_source("calls")
    script = "def attempt; Integer('x') rescue nil; end; sleep 0.5; 5.times { attempt }; File.write('raised', Time.now.to_f)"
    command = ["--", *RUBY, "--disable-gems", "-e", script]
    namespaces.each do |prefix|
      finish!(*prefix, RBLOUPE, "record", "--type", "exceptions", "--file", scratch("out.pprof"), *command)
      assert_equal 5, Pprof.read(scratch("out.pprof")).samples.labelled("class", "ArgumentError").total

      times = finish!(*prefix, RBLOUPE, "trace", "calls", *command).stdout.scan(/^([\d:.]{15}) .*-> Object#attempt/)
      raised = Time.at(Float(File.read(scratch("raised"))))
      assert_equal 5, times.size
      assert_in_delta 0, ((raised - Time.parse(times.last.first, raised) + 60) % 86_400) - 60, 5
    end
  end

  def test_wall_time_top_and_doctor_see_a_process_of_a_third_namespace
    pid = start(*shifted(777), *ruby_command("busy.rb")).next_report
    namespaces.each do |prefix|
      finish!(*prefix, RBLOUPE, "record", "--type", "wall", "--pid", pid, "--duration", 0.5, "--file", scratch("out.pprof"))
      assert_in_delta 0.5, Pprof.read(scratch("out.pprof")).samples.through(BUSY).seconds, 0.05
      assert_includes finish!(*prefix, RBLOUPE, "top", "--pid", pid, "--duration", 0.5).stdout, BUSY
      assert_finding "ok", /\A\d+ in a short trial/, doctor("--pid", pid, status: 0, command: [*prefix, RBLOUPE]).last["samples"]
    end
  end

  def test_history_has_samples_in_windows_that_end_on_their_marks
    target = start_target("busy.rb")
    histories = namespaces.each_with_index.map do |prefix, index|
      HistoryFiles.new(scratch("kept-#{index}")).tap { |files| serve(target, rate: 99, prefix: prefix, flags: files.flags) }
    end
    histories.each do |files|
      # The first ends at the first mark, however soon after the start that comes.
      window = Patience.wait_for("a second window") { files.entries("cpu", "10s")[1] }
      finish!(RBLOUPE, "report", window.path, "--file", scratch("window.pprof"))

      assert_busy_in BUSY, Pprof.read(scratch("window.pprof")).samples
      assert_operator window.to % HistoryFiles::WINDOW_MS, :<, 3000
      assert_in_delta HistoryFiles::WINDOW_MS, window.to - window.from, 3000
    end
  end

  private

  def shifted(seconds) = %W[unshare --time --monotonic=#{seconds} --boottime=#{seconds} --fork]

  # Far ahead, and as far behind as the kernel allows. unshare takes the signal that ends a test's
  # daemon for itself, so these run rbloupe in its place.
  def namespaces = [100_000, -Process.clock_gettime(Process::CLOCK_MONOTONIC).floor].map { |s| shifted(s) - ["--fork"] }
end
