require_relative "helper"
require_relative "support/neighbours"

# A process that lies, or that never repeats itself, must cost the others nothing.
class HostileTest < EndToEndTest
  include Neighbours

  def test_a_program_that_pretends_to_be_ruby
    finish!("gcc", "-rdynamic", "-o", "pretender", fixture("pretender.c"))
    # Named by --pid, it might be refused; after an exec, it is found like any other on a host.
    parent = start(*RUBY, "--disable-gems", "-e", "puts 1; $stdout.flush; $stdin.gets; exec ARGV[0]", scratch("pretender"))
    watch(parent.tap(&:next_report))
    parent.tell("go")
    parent.next_report
    assert_unharmed_by parent
    refute_equal "profiling", @daemon.process(parent.pid)&.fetch("status")
  end

  def test_a_ruby_that_overwrites_its_own_structures
    scribbler = watch(start_target("scribbler.rb"))
    scribbler.tell("go")
    assert_operator scribbler.next_report, :>, 1000
    assert_unharmed_by scribbler
  end

  def test_a_ruby_that_keeps_making_methods
    maker = watch(start_target("endless_methods.rb"))
    assert_unharmed_by maker
    assert_named honest_samples("last=1m")
  end

  def test_eight_forks_that_keep_making_methods
    master = start(*ruby_command("endless_forks.rb", 8))
    forks = master.next_report
    watch(master)
    forks.each { |pid| @daemon.await(pid) }
    assert_unharmed_by master
    assert_named honest_samples("last=1m")
  end

  def test_a_job_whose_class_is_costly_to_name
    assert_unharmed_by watch(start_target("costly_class.rb", "unreadable"))
  end

  def test_a_job_whose_class_is_costly_to_find_anonymous
    assert_unharmed_by watch(start_target("costly_class.rb", "anonymous"))
  end
end
