require_relative "helper"

# The extension that counts a launched command's calls, where things go wrong or run out.
class CallExtensionTest < EndToEndTest
  # It makes 300 calls of code that is new each time that it is told to.
  OBEDIENT = <<~'RUBY'.freeze
    $stdout.sync = true
    p 0
    while (name = gets&.chomp) && name != "end"
      eval("def #{name}; end; 300.times { #{name} }")
      p Dir.children("/proc/self/fd").count { |fd| File.socket?("/proc/self/fd/#{fd}") }
    end
  RUBY

  def test_calls_have_the_endpoint_of_their_job
    profile, = launch(<<~RUBY)
      def step; end
      class MailJob; def perform; step; itself; end; end
      class DigestJob < MailJob; end
      jobs = [MailJob, DigestJob, DigestJob].map(&:new)
      5.times { jobs.each(&:perform) }
      step
    RUBY
    by_endpoint = ->(name) { calls_of(name, profile).by_label("endpoint").transform_values(&:total) }
    jobs = { "MailJob#perform" => 5, "DigestJob#perform" => 10 }

    assert_equal [jobs, jobs, jobs.merge(nil => 1)], %w[MailJob#perform Kernel#itself Object#step].map(&by_endpoint)
  end

  def test_calls_have_the_endpoint_of_their_action
    FileUtils.mkdir(scratch("action_controller"))
    File.write(scratch("action_controller/metal.rb"), "class Metal; def dispatch(name, request, response); itself; end; end")
    profile, = launch(<<~RUBY)
      require_relative "action_controller/metal"
      class PostsController < Metal; end
      posts = PostsController.new
      3.times { ["index", :show, "index"].each { |action| posts.dispatch(action, nil, nil) } }
    RUBY

    assert_equal({ "PostsController#index" => 6, "PostsController#show" => 3 },
                 calls_of("Kernel#itself", profile).by_label("endpoint").transform_values(&:total))
  end

  def test_calls_have_the_endpoint_of_their_route
    profile, = launch(<<~RUBY)
      $LOAD_PATH.unshift(#{fixture("frameworks/stand_ins").inspect})
      require "sinatra/base"
      class Shop < Sinatra::Base; %w[/a /b].each { |pattern| get(pattern) { itself } }; end
      3.times { %w[/a /b /a].each { |pattern| Shop.new.call(pattern) } }
    RUBY

    assert_equal({ "Shop GET /a" => 6, "Shop GET /b" => 3 },
                 calls_of("Kernel#itself", profile).by_label("endpoint").transform_values(&:total))
  end

  # The two calls are on one line, so the tree has a million nodes and the profile a few rows.
  def test_calls_past_the_bound_lose_only_their_callers
    profile, = launch("def split(n); n.zero? || (split(n - 1) && split(n - 1)); end; split(18)")

    assert_equal (2**19) - 1, calls_of("Object#split", profile).total
    assert_includes profile.samples.map(&:names), %w[(truncated) Object#split]
    assert_match(/more different stacks than there is room for/, profile.comments.join)
  end

  def test_a_ruby_that_does_not_load_it_is_refused_with_the_cause
    recorder = finish(RBLOUPE, "record", "--type", "calls", "--file", scratch("out.pprof"), "--",
                      *RUBY, "--disable-gems", "--disable-rubyopt", "-e", "sleep 1")

    assert_exit 1, recorder
    assert_match(/not available: pid \d+: it did not load the extension/, recorder.stderr)
  end

  def test_a_ruby_that_cannot_load_it_says_why_and_runs_on
    spoil = 'preamble=${RUBYOPT#-r}; echo >"${preamble%/*}/rbloupe_calls.so"; exec "$@"'
    recorder = finish(RBLOUPE, "record", "--type", "calls", "--file", scratch("out.pprof"), "--",
                      "sh", "-c", spoil, "sh", *script("p 7"))

    assert_equal 7, recorder.next_report
    assert_match(/pid \d+ cannot load the extension that counts calls: .*rbloupe_calls/, recorder.stderr)
  end

  def test_a_process_that_may_make_no_large_file_runs_on_and_is_said_to_be_left_out
    profile, recorder = launch("Process.setrlimit(:FSIZE, 4096); Process.wait(fork { itself }); p $?.exitstatus")

    assert_equal 0, recorder.next_report
    assert_match(/left out, because it cannot share memory with rbloupe: File too large/, profile.comments.join)
  end

  def test_the_program_goes_on_while_rbloupe_is_stopped_and_no_call_is_lost
    recorder = start_obedient
    recorder.signal("STOP")
    Patience.wait_for("its stop") { Procfs.stopped?(recorder.pid) }
    ask(recorder, "unnamed")
    recorder.signal("CONT")
    recorder.tell("end")
    assert_exit 0, recorder

    assert_operator calls_of("(unknown)", Pprof.read(scratch("out.pprof"))).total, :>=, 300
  end

  def test_the_program_lets_go_once_rbloupe_is_killed
    recorder = start_obedient
    sockets = ask(recorder, "before")
    recorder.signal("KILL")
    recorder.wait
    recorder.tell("after")

    assert_equal sockets - 1, Patience.wait_for("the program's answer") { recorder.stdout.lines[2] }.to_i
  end

  def test_a_process_that_spoils_its_file_costs_no_other_its_calls
    source = <<~'RUBY'
      def step; end
      3.times do |seed|
        Process.wait(fork do
          from = File.read("/proc/self/maps")[/^(\h+)-.*memfd:rbloupe/, 1].hex
          noise = Random.new(seed).bytes(65_536).unpack("L*").map { |word| word >> (seed * 14) }.pack("L*")
          memory = File.open("/proc/self/mem", "wb")
          TracePoint.new(:c_call) { memory.pwrite(noise, from + 16); sleep 0.3; exit! }.enable { itself }
        end)
        step
      end
    RUBY
    profile, = launch(source)
    tracer = finish!(RBLOUPE, "trace", "calls", "--match", "step", "--", *script(source))

    assert_equal [3, 3], [calls_of("Object#step", profile).total, tracer.stdout.scan("-> Object#step").size]
  end

  def test_a_trace_that_outruns_the_ring_loses_no_step
    tracer = finish!(RBLOUPE, "trace", "calls", "--match", "step", "--", *script("def step; end; 100_000.times { step }"))

    assert_equal({ "->" => 100_000, "<-" => 100_000 }, tracer.stdout.scan(/(->|<-) Object#step/).flatten.tally)
  end

  private

  def script(source) = [*RUBY, "--disable-gems", scratch("script.rb").tap { |path| File.write(path, source) }]
  def launch(source) = record("--type", "calls", "--", *script(source))
  def calls_of(name, profile) = profile.samples.where { |sample| sample.names.last == name }

  # A killed rbloupe leaves its temporary directory behind.
  def start_obedient
    File.chmod(0o755, scratch)
    start(RBLOUPE, "record", "--type", "calls", "--file", scratch("out.pprof"), "--", *script(OBEDIENT),
          env: { "TMPDIR" => scratch }).tap(&:next_report)
  end

  def ask(recorder, name)
    recorder.tell(name)
    recorder.next_report
  end
end
