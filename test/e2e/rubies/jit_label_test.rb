require_relative "../helper"

# /processes names the JIT that Ruby says is on.
class JitLabelTest < EndToEndTest
  def test_each_jit_that_an_option_turns_on
    flags = %w[--jit --yjit --zjit --rjit].select { |flag| finish(*RUBY, "--disable-gems", flag, "-e", "").status.success? }
    targets = [[], *flags].map { |flag| start(*ruby_command("jit_switch.rb", ruby: [*RUBY, *flag])) }
    own = targets.map(&:next_report)
    daemon = serve(*targets)
    note "Ruby #{ruby_version}: #{own.join(", ")}"

    targets.zip(own, [nil, *flags]) do |target, jit, flag|
      shown = daemon.await(target.pid)["jit"]
      # Before 3.3 this option may ask for MJIT, and whether that started cannot be told.
      next assert_nil(shown) if flag == "--jit" && jit != "yjit" && ruby_version < "3.3"

      assert_equal jit, shown
    end
  end

  def test_a_jit_that_is_enabled_later
    targets = %w[YJIT ZJIT].to_h { |name| [name, start_target("jit_switch.rb")] }
    daemon = serve(*targets.values)

    targets.each do |name, target|
      assert_equal "none", daemon.await(target.pid)["jit"]
      target.tell(name)
      assert_equal target.next_report, daemon.process(target.pid)["jit"]
    end
  end

  def test_nothing_is_said_without_rubys_own_description
    target = start_target("jit_switch.rb", "undescribed")
    refute_includes serve(target).await(target.pid), "jit"
  end
end
