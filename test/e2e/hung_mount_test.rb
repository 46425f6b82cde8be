require_relative "helper"
require_relative "support/hanging_mount"
require_relative "support/native"
require_relative "support/neighbours"
require_relative "support/stopping"

# A process with files on a mount that has stopped answering must cost the others nothing.
class HungMountTest < EndToEndTest
  include Neighbours
  include Stopping

  def setup
    HangingMount.obstacle&.then { |reason| skip reason }
    @mount = HangingMount.new(self)
  end

  # First, because whoever waits for the mount cannot be killed.
  def teardown
    @mount&.release
  ensure
    super
  end

  def test_another_program_that_mapped_a_file_before_the_daemon_started
    mapper = start_mapper
    @mount.hang
    map_file(mapper)
    serve_beside(mapper)
    assert_others_served
    assert_stops_in_time @daemon
  end

  def test_another_program_that_maps_a_file_later
    mapper = start_mapper
    serve_beside(mapper)
    @mount.hang
    map_file(mapper)
    assert_others_served
    assert_stops_in_time @daemon
  end

  def test_a_ruby_whose_library_is_on_the_mount
    ruby = start_from_mount
    @mount.hang
    serve_beside(ruby)
    assert_others_served
    assert_not_answering ruby
    assert_stops_in_time @daemon
  end

  def test_a_ruby_is_profiled_once_its_library_can_be_read
    ruby = start_from_mount
    @mount.hang
    serve_beside(ruby)
    assert_not_answering ruby
    @mount.answer
    @daemon.await(ruby.pid)
    assert_busy_in METHOD, @daemon.profile("seconds=1&pid=#{ruby.pid}").samples
  end

  def test_a_ruby_with_an_extension_from_the_mount
    ruby = start_target("native.rb", @mount.add("extension.so", Native.image(self)), "chain")
    serve_beside(ruby)
    @daemon.await(ruby.pid)
    # By then it has the pages that it needs, and keeps running.
    ruby.wait_for("the extension") { @daemon.profile("seconds=0.2&pid=#{ruby.pid}").samples.through("Extension.chain").any? }
    @mount.hang
    assert_others_served "&native=1"
    @mount.await_caller
    assert_stops_in_time @daemon
  end

  def test_a_ruby_with_a_string_in_a_page_from_the_mount
    ruby = start_target("mapped_path.rb", @mount.add("page", "y" * 4096))
    serve_beside(ruby)
    @daemon.await(ruby.pid)
    @mount.hang
    ruby.tell("go")
    ruby.next_report
    assert_others_served
    @mount.await_caller
  end

  private

  # Its file is a real program, and large enough to be a Ruby.
  def start_mapper
    finish!("gcc", "-o", "mapper", fixture("mapper.c"))
    path = @mount.add("program", File.binread(scratch("mapper")).ljust(4 << 20, "\0"))
    start(scratch("mapper"), path).tap(&:next_report)
  end

  def map_file(mapper)
    mapper.tell("go")
    assert_operator mapper.next_report, :>, 1 << 20
  end

  # Some Rubies find their standard library by where libruby is, so it is given.
  def start_from_mount
    script = 'puts File.read("/proc/self/maps")[%r{/\S*/libruby[^/\s]*$}].to_s, $LOAD_PATH.join(":")'
    library, load_path = finish!(*RUBY, "--disable-gems", "-e", script).stdout.lines(chomp: true)
    skip "this Ruby has no libruby" if library.empty?
    path = @mount.add(File.basename(library), File.binread(library))
    start_target("busy.rb", env: { "LD_PRELOAD" => path, "RUBYLIB" => load_path }).tap do |ruby|
      assert_equal [path], File.read("/proc/#{ruby.pid}/maps").scan(%r{/\S*/libruby[^/\s]*$}).uniq
    end
  end

  # The launcher is there to start a Ruby that is in the daemon's scope.
  def serve_beside(other)
    @launcher = start("sh", "-c", 'read -r line; "$@" & wait', "sh", *ruby_command("busy.rb"))
    serve_honest_and(other, @launcher)
  end

  def assert_others_served(query = "")
    assert_honest_kept query
    assert_operator @daemon.metrics.fetch("rbloupe_samples_total"), :>, 0
    assert_equal "profiling", @daemon.process(@honest.pid)&.fetch("status")
    assert_named honest_samples("last=1m")
    assert_newcomer_profiled
    assert_equal "200", @daemon.get("/healthz").code
  end

  def assert_newcomer_profiled
    @launcher.tell("go")
    pid = @launcher.next_report
    @daemon.await(pid)
    assert_named @daemon.profile("seconds=0.5&pid=#{pid}").samples
  end

  def assert_not_answering(ruby)
    entry = Patience.wait_for(-> { "a reason for #{ruby.pid} in #{@daemon.processes}" }) do
      @daemon.process(ruby.pid)&.then { |found| found if found["reason"]&.match?(/not answer/) }
    end
    refute_equal "profiling", entry.fetch("status")
  end
end
