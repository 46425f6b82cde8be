require_relative "helper"
require_relative "../builds/support/interpreter"
require_relative "../builds/support/two_shares"

# A release newer than the tables, whose structures have changed. An older Ruby plays it.
# test/builds/newer_fit_test.rb has the release that changed nothing.
class NewerRubyTest < EndToEndTest
  include Interpreter
  include TwoShares

  FUTURE = "9.9".freeze
  NEWEST = "4.1".freeze

  def setup
    skip "Ruby #{ruby_version} has the newest layout, which would fit" if ruby_version.start_with?(NEWEST)
  end

  def test_a_layout_that_does_not_fit_is_refused_with_the_reason
    newer = start_target(FIXTURE, ruby: ruby_from(interpreter_claiming(FUTURE)))
    known = start_target(FIXTURE)
    recorder = start(RBLOUPE, "record", "--pid", newer.pid, "-d", 1, "-f", "out.pb.gz")
    doctor = start(RBLOUPE, "doctor", "--pid", newer.pid)
    daemon = serve(newer, known, rate: 1999)
    entry = daemon.await(newer.pid, "unsupported")

    assert_match(/9\.9.*(newer|layout)/, entry["reason"])
    assert_empty entry["types"]
    assert_two_shares daemon, known.pid
    assert_equal [known.pid], daemon.profile("seconds=0.3").samples.pids
    [recorder, doctor].each { |command| assert_exit 1, command }
    assert_match(/9\.9.*(newer|layout)/, recorder.stderr)
    assert_match(/FAIL.*9\.9.*(newer|layout)/, doctor.stdout)
    refute_path_exists scratch("out.pb.gz")
  end

  def test_a_development_build_that_differs_from_its_versions_row_is_refused
    target = start_target(FIXTURE, ruby: ruby_from(interpreter_claiming(NEWEST)))
    recorder = finish(RBLOUPE, "record", "--pid", target.pid, "-d", 1, "-f", "out.pb.gz")

    assert_exit 1, recorder
    assert_match(/the layout of #{NEWEST} as of \d{4}-\d\d-\d\d does not fit/, recorder.stderr)
    refute_path_exists scratch("out.pb.gz")
  end

  # Here the proof is tried at every stage of the VM's boot.
  def test_it_gives_no_sample_when_it_is_launched
    ruby = ruby_from(interpreter_claiming(FUTURE))
    recorder = finish(RBLOUPE, "record", "--rate", 1999, "--file", "out.pb.gz", "--", *ruby_command("busy.rb", 0.5, ruby: ruby))

    assert_exit 1, recorder
    refute_path_exists scratch("out.pb.gz")
    assert_match(/9\.9/, recorder.stderr)
  end
end
