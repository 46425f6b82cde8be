require_relative "../helper"
require_relative "../support/native"
require_relative "../support/reports"

class NativeTest < EndToEndTest
  include Native
  include Reports

  # Fewest samples for each. The C methods do nothing but call, so no share here is left to chance.
  WANTED = { "Extension.chain" => 300, "Extension.query" => 200, "Zlib::Deflate.deflate" => 100,
             "(garbage collection)" => 50, "Jobs.count" => 50 }.freeze

  def test_interpreter = assert_native("the interpreter", RUBY, "interpreter")
  def test_yjit = assert_native("YJIT", with("YJIT", "--yjit", "--yjit-call-threshold=1", "--yjit-exec-mem-size=8"), "jit")
  def test_zjit = assert_native("ZJIT", with("ZJIT", "--zjit", "--zjit-call-threshold=2"), "jit")

  private

  def with(jit, *flags)
    probe = finish(*RUBY, "--disable-gems", *flags, "-e", "print RubyVM::#{jit}.enabled?")
    probe.stdout == "true" ? [*RUBY, *flags] : skip("Ruby #{ruby_version} was built without #{jit}")
  end

  def assert_native(engine, ruby, mode)
    can_load = finish(*RUBY, "--disable-gems", "-rzlib", "-r", library = extension, "-e", "").status.success?
    skip "this Ruby cannot load zlib and an extension built here" unless can_load
    target = start_jobs(*%w[chain chain query compress collect count count], library: library, ruby: ruby)
    samples = record_native(target, window: 0.8) { |all| WANTED.all? { |name, count| all.through(name).total >= count } }

    share = assert_under("Extension.chain", samples) { |names| names == CHAIN }
    note format("Ruby %s, %s: %.2f%% of %d samples have the C chain",
                ruby_version, engine, 100 * share, samples.through("Extension.chain").total)
    assert_libraries samples
    assert_collector samples.through("(garbage collection)")
    assert_modes samples, mode
    assert_jit_column Dir[scratch("profile-*.pb.gz")], samples, mode
  end

  def assert_libraries(samples)
    assert_under("Extension.query", samples, 0.9) { |names| names.first(3) == %w[query sqlite3_exec sqlite3_step] }
    assert_under("Zlib::Deflate.deflate", samples, 0.8) { |names| names.include?("deflate") }
    assert_equal [%w[<main> Jobs.all Jobs.chain Extension.chain]],
                 samples.through("chain_inner").map { |sample| sample.names.first(4) }.uniq
  end

  def assert_collector(collecting)
    native = collecting.where do |sample|
      sample.frames.drop_while { |frame| frame.name != "(garbage collection)" }.any? { |frame| frame.file.start_with?("/") }
    end
    assert_operator native.total, :>=, 0.95 * collecting.total, collecting.to_s
  end

  def assert_modes(samples, mode)
    in_user = samples.where { |sample| sample.labels["mode"] != "kernel" }
    assert_equal ["native"], in_user.through("chain_inner").label_values("mode")
    assert_equal ["gc"], in_user.through("(garbage collection)").label_values("mode")
    counting = in_user.through("Jobs.count")
    assert_operator counting.labelled("mode", mode).total, :>=, 0.9 * counting.total, counting.to_s
    refute_includes samples.label_values("mode"), "jit" unless mode == "jit"
  end

  def assert_jit_column(paths, samples, mode)
    own = samples.where { |sample| sample.names.last == "Jobs.count" }
    %w[summary calltree].each do |format|
      rows = table_rows(report(*paths, "-o", format))
      jit = ->(name) { rows.find { |row| row.text.include?("#{name} ") }.jit }
      assert_equal mode == "jit" ? 0 : "off", jit["chain_inner"], format
      next assert_nil(jit["Jobs.count"], format) if own.none?
      next assert_equal("off", jit["Jobs.count"], format) unless mode == "jit"

      assert_in_delta 100.0 * own.labelled("mode", "jit").total / own.total, jit["Jobs.count"], 0.51, format
    end
  end
end
