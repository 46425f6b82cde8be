require_relative "helper"
require_relative "support/probing"

# Asking `serve` and `record` for the types that come from probes. rubies/ tests their accuracy.
class ProbeRequestsTest < EndToEndTest
  include Probing

  RAISER = "$stdout.sync = true; puts 1; loop { [IOError, KeyError].each { |e| raise e rescue 0 }; sleep 0.005 }".freeze

  def test_call_probes_need_their_flag_or_its_variable
    target = raiser
    closed = serve(target, env: { "RBLOUPE_ALLOW_CALL_PROBES" => "no" })
    assert_match(/--allow-call-probes/, closed.await(target.pid).dig("unavailable", "calls"))
    reply = closed.get("/profile?type=calls&seconds=1h")
    assert_equal "422", reply.code
    assert_match(/--allow-call-probes/, reply.body)

    open = serve(target, env: { "RBLOUPE_ALLOW_CALL_PROBES" => "Yes" })
    need "calls", open.await(target.pid)
    reply = open.get("/profile?type=calls&seconds=0.5&format=collapsed")
    assert_match(/;Kernel#sleep \d+$/, reply.body)
    assert_match(/only C methods/, reply["Rbloupe-Comment"])
  end

  def test_exceptions_are_filtered_by_class_while_kept_on
    target = raiser
    daemon = serve(target, env: { "RBLOUPE_ALWAYS" => "cpu,exceptions", "RBLOUPE_MAX_OVERHEAD" => "50%" })
    entry = daemon.await(target.pid)
    assert_equal entry["types"], entry["sources"].keys
    assert_equal %w[alloc calls cpu exceptions gc heap require retained rss wall], (entry["types"] + entry["unavailable"].keys).sort
    need "exceptions", entry
    profile = daemon.profile("type=exceptions&seconds=0.5&class=KeyError")
    assert_equal ["exceptions/count"], profile.sample_types
    assert_equal ["KeyError"], profile.samples.label_values("class")
  end

  def test_record_speaks_in_the_types_own_unit
    target = start_target("idle.rb")
    need "exceptions", serve(target).await(target.pid)
    _, recorder = record("--type", "exceptions", "--pid", target.pid, "--duration", "50ms")
    assert_match(/no exception was raised.*\n.*wrote 0 exceptions over/, recorder.stderr)
  end

  def test_a_launched_command_gives_its_ruby_methods_and_none_of_ours
    profile, recorder = record("--type", "calls", "--", *RUBY, "--disable-gems", "-e", "def step; end; 7.times { step }")
    assert_equal 7, profile.samples.through("Object#step").total
    assert_empty profile.functions.map(&:file).grep(/preamble/)
    assert_match(/wrote \d+ calls/, recorder.stderr)
  end

  def test_a_ruby_without_a_source_is_refused_with_the_cause
    ruby = ruby_without_probes
    target = start_target("idle.rb", ruby: ruby)
    daemon = serve(target)
    cause = daemon.await(target.pid).dig("unavailable", "exceptions")
    reply = daemon.get("/profile?type=exceptions&seconds=1h")
    assert_equal ["422", true], [reply.code, reply.body.include?(cause)]

    { %W[record -t exceptions -f out.pprof --pid #{target.pid}] => cause,
      ["record", "-t", "exceptions", "-f", "out.pprof", "--", *ruby, "-e", "sleep 0.5"] => cause,
      %W[trace gc --pid #{target.pid}] => "cannot trace gc" }.each do |args, message|
      child = finish(RBLOUPE, *args)
      assert_exit 1, child
      assert_includes child.stderr, message
      assert_empty child.stdout
      refute_path_exists scratch("out.pprof")
    end
  end

  def test_bad_settings_name_their_flag
    [[%w[serve --max-overhead 0], {}, /--max-overhead: '0'/],
     [%w[record --max-overhead lots], {}, /--max-overhead: 'lots'/],
     [%w[serve --always gc,disk], {}, /--always: .*'disk'/],
     [%w[serve --always calls], {}, /--allow-call-probes/],
     [%w[serve], { "RBLOUPE_ALLOW_CALL_PROBES" => "maybe" }, /RBLOUPE_ALLOW_CALL_PROBES: 'maybe'/]].each do |args, env, cause|
      child = finish(RBLOUPE, *args, "--", "true", env: env)
      assert_exit 2, child
      assert_match cause, child.stderr
    end
  end

  private

  def raiser = start(*RUBY, "--disable-gems", "-e", RAISER).tap(&:next_report)
  def need(type, entry) = entry["types"].include?(type) || skip("#{type}: #{entry["unavailable"][type]}")
end
