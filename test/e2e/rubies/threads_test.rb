require_relative "case_helper"

class ThreadsTest < CaseTest
  def test_c_code_without_the_gvl_belongs_to_its_own_thread
    samples, ledger = run_case("without_gvl", "count")

    assert_stacks({ main: ["<main>", "Object#on_main"], compress: ["block in <main>", "Object#compress"] },
                  ledger, samples)
    assert_busy_in "Zlib::Deflate.deflate", samples.through("Object#compress")
    assert_threads({ "Object#on_main" => "main", "Object#compress" => "compressor" }, samples)
  end

  def test_fibers_and_enumerators_have_their_own_stacks
    samples, ledger = run_case("fibers")
    generator = [["Enumerator#each"], ["Enumerator::Generator#each"], "block in <main>"]

    assert_stacks({ root: ["<main>", "Object#on_root"], fiber: ["block in <main>", "Object#in_fiber"],
                    nested: ["block (2 levels) in <main>", "Object#in_nested"],
                    external: [*generator, "Object#in_external"],
                    internal: ["<main>", ["Enumerable#to_a"], *generator, "Object#in_internal"],
                    other_thread: ["block (2 levels) in <main>"] }, ledger, samples)
    on_hopper, on_main = samples.through(WORK).partition { |sample| callers(sample).one? }
    assert_equal [["hopper"], ["main"]], [on_hopper, on_main].map { |list| Samples.new(list).label_values("thread") }
  end

  def test_ractors
    skip "Ractors came with Ruby 3.0" unless ruby_since?("3.0")
    samples, ledger = run_case("ractors")

    assert_ledger(ledger, samples) { |name, sample| sample.labels["thread"] == name }
    assert_threads({ "Object#left" => "left", "Object#right" => "right", "Object#on_main" => "main" }, samples)
    assert_none samples.through(WORK).through("(unknown)"), "unnamed"
  end

  def test_mn_threads
    skip "M:N threads came with Ruby 3.3" unless ruby_since?("3.3")
    samples, natives = run_case("mn_threads", rate: 1999, env: { "RUBY_MN_THREADS" => "1" })

    assert_operator natives, :<, 8, "the threads did not share native ones"
    assert_threads (0..7).to_h { |n| ["Object#job_#{n}", "mn-#{n}"] }, samples
    8.times { |n| assert_share 1 / 8.0, samples.through("Object#job_#{n}"), samples.through(/#job_/) }
  end

  def test_short_threads_do_not_inherit_a_name
    assert_thread_names "successive"
  end

  def test_a_renamed_thread_has_the_name_of_the_moment
    assert_thread_names "renamed"
  end

  private

  def assert_thread_names(mode)
    samples, ledger = run_case("thread_names", mode)

    assert_ledger(ledger, samples) { |key, sample| sample.has?("Object##{key}") }
    assert_threads ledger.keys.to_h { |key| ["Object##{key}", key[/as_(.+)/, 1]] }, samples
  end

  def assert_threads(by_method, samples)
    by_method.each do |method, thread|
      inside = samples.through(method)
      assert_equal [thread], inside.label_values("thread"), inside.to_s
    end
  end
end
