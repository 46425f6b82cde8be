require_relative "case_helper"

class NamesTest < CaseTest
  EACH = ["Array#each"].freeze
  EVAL = ["Kernel#eval"].freeze

  def test_singletons_and_nameless_owners
    assert_names "names_singleton",
                 class: "Shop.open", module: "Util.tidy", inherited: "Base.build", extended: "Extra#bonus",
                 object: "solo", masked: "Honest#masked", anonymous: "nameless", nested: "nested",
                 temporary: "passing"
  end

  def test_defined_aliased_missing_and_refined_methods
    assert_names "names_dynamic",
                 red: "Form#red", blue: "Form#blue", defined_singleton: "Form.build", copied: "Donor#lend",
                 block_in_defined: ["Form#green", EACH, "block in Form#green"],
                 missing: "Form#method_missing", missing_singleton: "Form.method_missing",
                 alias: "Form#original", orphan_alias: "Form#survivor", module_alias: "Mixin#mixed",
                 subclass_alias: "Parent#first", alias_chain: ["Form#save", "Form#save"],
                 refined: ["shout", EACH, "block in shout"], refined_super: ["polish", "Form#polish"]
  end

  def test_clauses_eval_templates_and_bodies
    levels = ["block", *(2..12).map { |level| "block (#{level} levels)" }]
    assert_names "names_scopes",
                 rescue: "App#rescuing", rescue_in_ensure: "App#ensuring",
                 rescue_in_block: ["App#in_block", "Object#wrap", "block in App#in_block"],
                 deep_blocks: ["App#deep", *levels.flat_map { |level| ["Object#wrap", "#{level} in App#deep"] }],
                 eval: ["App#evaluating", EVAL, "App#evaluating"],
                 block_in_eval: ["App#evaluating_block", EVAL, "App#evaluating_block", "Object#wrap",
                                 "block in App#evaluating_block"],
                 instance_eval: ["App#evaluating_on", ["BasicObject#instance_eval"], "App#evaluating_on"],
                 erb: ["App#render", "ERB#result", EVAL, "App#render", EACH, "block in App#render"],
                 compiled_erb: ["App#compiled", EACH, "block in App#compiled"],
                 class_body: "<class:App>", singleton_body: ["<module:Space>", "singleton class"],
                 loaded: [["Kernel#load"], "<top (required)>"]
  end

  def test_long_names_and_other_encodings
    assert_names "names_encoding",
                 utf8: "Ünï#計算_☃", shift_jis: "K画面#表示",
                 windows31j: "K髙#番号①", euc_jp: "K帳票#印刷",
                 latin1: "Crème#café", punctuation: "Plain#punct",
                 long: "L#{"o" * 599}#long_#{"x" * 591}_end"
  end

  def test_c_methods_are_leaves
    samples, ledger = run_case("cfunc_time")
    seconds = ledger.values.sum { |entry| entry["seconds"] }
    ledger.each do |name, entry|
      inside = samples.where { |sample| sample.frames[3] == Frame.new(name, "<cfunc>", 0) }
      assert_share entry["seconds"] / seconds, inside, samples.through(WORK), charged: seconds
    end
  end

  def test_a_class_shows_once_it_has_a_name
    target = start_target("cases/named_late.rb")
    daemon = serve(target, rate: RATE)
    daemon.await(target.pid)
    assert_thirds %w[late later nested], daemon
    target.tell("name them")
    target.next_report
    assert_thirds %w[Named#late Named.later Space::Inner#nested], daemon
  end

  private

  def assert_names(name, expected)
    samples, ledger = run_case(name)
    assert_stacks expected.transform_values { |names| ["<main>", *names] }, ledger, samples
  end

  def assert_thirds(names, daemon)
    samples = Samples.new
    Patience.wait_for("500 samples") do
      (samples += daemon.profile("seconds=0.2").samples.through(WORK)).total >= 500
    end
    assert_equal names.sort, samples.map { |sample| callers(sample).last.name }.uniq.sort
    names.each { |name| assert_share 1 / 3.0, samples.through(name), samples }
  end
end
