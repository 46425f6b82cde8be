require_relative "case_helper"

class ProcessesTest < CaseTest
  def test_forks_from_anywhere_and_daemons_under_their_own_titles
    profile, recorder = record("--rate", RATE, "--", *case_command("forks"))
    accounts = Array.new(5) { recorder.next_report }
    samples = without_faults(profile.samples)

    assert_ledger(ledger_of(accounts), samples) { |role, sample| sample.has?("Object##{role}") }
    assert_callers_named samples.through(WORK)
    accounts.each do |account|
      own = samples.through("Object##{account["role"]}").through(WORK)
      assert_equal [account["pid"]], own.pids
      assert_equal ["main"], own.label_values("thread"), account["role"]
      assert_equal [account["ledger"].values.first["backtrace"].size], own.map { |s| callers(s).size }.uniq
    end
  end

  def test_a_changed_title_shows
    target = start_target("cases/retitle.rb")
    daemon = serve(target)
    assert_equal "retitle.rb", daemon.await(target.pid)["process"]

    ["web) 0 (worker [shop]", "jobs: idle"].each do |title|
      target.tell(title)
      target.next_report
      samples = Patience.wait_for("the title #{title}") do
        daemon.profile("seconds=0.2").samples.then { |all| all if all.label_values("process") == [title] }
      end
      assert_busy_in WORK, samples
      assert_equal title, daemon.process(target.pid)["process"]
    end
  end

  def test_shell_shims
    File.write(scratch("inner"), "#!/bin/sh\nexec #{RUBY.shelljoin} --disable-gems \"$@\"\n", perm: 0o755)
    File.write(scratch("outer"), "#!/bin/sh\n#{scratch("inner").shellescape} \"$@\"\nexit $?\n", perm: 0o755)
    assert_launched scratch("outer"), fixture("cases/launched.rb"), "secret"
  end

  # Bundler replaces itself with a command...
  def test_bundle_exec_of_ruby
    assert_launched(*bundle_exec, *case_command("launched", "secret"))
  end

  # ...but loads a Ruby script into itself, and makes the whole command line its title.
  def test_bundle_exec_of_a_script
    script = scratch("launched.rb")
    File.write(script, "#!/usr/bin/env ruby\nload #{fixture("cases/launched.rb").dump}\n", perm: 0o755)
    assert_launched(*bundle_exec, script, "secret")
  end

  def test_a_reused_pid_has_the_names_of_its_owner
    path = scratch("lives.pb.gz")
    allow_for_every_process
    world = finish!("unshare", "--pid", "--fork", "--mount-proc", RBLOUPE, "record", "-r", RATE, "-o", "pprof",
                    "-f", path, "--", *case_command("pid_reuse", *RUBY, "--disable-gems"))
    accounts = Array.new(6) { world.next_report }
    samples = without_faults(Pprof.read(path).samples)
    pids = accounts.map { |account| account["pid"] }

    assert_operator pids.uniq.size, :<=, 2, "the program failed to reuse a pid"
    assert_equal pids.uniq.sort, samples.through(WORK).pids
    assert_ledger(ledger_of(accounts), samples) do |life, sample|
      callers(sample).last.then { |frame| frame.name == "Object##{life}" && frame.file.end_with?("#{life}.rb") }
    end
    assert_equal ["life_2.rb"], samples.through("Object#life_2").label_values("process")
    assert_equal ["pid_reuse.rb"], samples.through("Object#life_3").label_values("process")
  end

  def test_children_of_50_ms_are_named
    samples, accounts = run_case("short_forks", rate: 1999)
    by_child = accounts.map { |account| samples.labelled("pid", account["pid"]) }
    by_child.each_with_index do |own, n|
      assert_empty own.flat_map(&:names).grep(/perform/).uniq - ["Job#{n}#perform"]
    end
    # A child may also spend time in the parent's code, collecting, before it reaches its own.
    all = by_child.reduce(:+)
    named = all.where { |sample| sample.names.first == "<main>" && !sample.has?("(unknown)") }
    charged = accounts.map { |account| account["seconds"] }
    note format("Ruby %s: %.1f%% of short children's CPU time is named", ruby_version, 100 * named.seconds / charged.sum)

    assert_most_sampled charged.sum, named
    assert_busy_in(/\AJob\d+#perform\z/, named)
  end

  # Ruby uses vfork for an ordinary user, and fork for root.
  def test_children_that_vfork_and_exec = assert_spawned("nobody")
  def test_children_that_fork_and_exec = assert_spawned("root")

  private

  def assert_spawned(user)
    samples, account = run_case("spawns", user)
    spawned = without_faults(samples).where { |sample| sample.labels["pid"] != account["pid"].to_s }
    # The rest are deep in exec, or in a page fault on the VM's stack.
    with_stack = spawned.where { |sample| sample.names.size > 1 }

    assert_operator with_stack.total, :>, 0, -> { "no child has a stack in #{spawned}" }
    assert_equal [["block in <main>", "Object#shell_out"]], with_stack.map { |sample| sample.names.first(2) }.uniq
    assert_ledger(account["ledger"], samples) { |key, sample| sample.has?("Object##{key}") }

    # The children never have a Ruby thread of their own.
    wall, recorder = record("--type", "wall", "--rate", 999, "--", *case_command("spawns", user))
    assert_equal [recorder.next_report["pid"]], wall.samples.pids
  end

  def ledger_of(accounts) = accounts.map { |account| account["ledger"] }.reduce(:merge)

  # Only callers, since a rare leaf may be seen for the first time just before its process ends.
  def assert_callers_named(working)
    assert_none working.where { |sample| callers(sample).map(&:name).include?("(unknown)") }, "unnamed"
  end

  def bundle_exec
    find = 'print Dir[File.join(RbConfig::CONFIG["bindir"], "bundle{,#{RUBY_VERSION[/\d+\.\d+/]}}")].first'
    bundle = finish!(*RUBY, "--disable-gems", "-rrbconfig", "-e", find).stdout
    skip "this Ruby has no bundle program" if bundle.empty?
    File.write(scratch("Gemfile"), "")
    [*RUBY, bundle, "exec"]
  end

  def assert_launched(*command)
    profile, recorder = record("--rate", RATE, "--", *command)
    account = recorder.next_report
    working = profile.samples.through(WORK)

    assert_ledger(account["ledger"], working) { |key, sample| sample.has?("Object##{key}") }
    assert_callers_named working
    assert_equal [account["pid"]], working.pids
    assert_empty profile.strings.grep(/secret/), "arguments may hold secrets"
    assert_equal ["launched.rb"], working.label_values("process").map { |label| File.basename(label) }.uniq
  end
end
