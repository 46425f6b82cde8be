require_relative "../e2e/helper"
require_relative "support/interpreter"

# scripts/layout-row.py, on a Ruby that was built with DWARF and on files that are not what it needs.
class LayoutRowTest < EndToEndTest
  include Interpreter

  GENERATOR = File.expand_path("../../scripts/layout-row.py", __dir__)
  TABLE = File.expand_path("../../daemon/ruby/layout.c", __dir__)

  def test_it_prints_the_row_that_the_table_has
    skip "the generator knows Ruby 3.4 and later" if Gem::Version.new(ruby_version) < Gem::Version.new("3.4")
    generator = finish(GENERATOR, interpreter)
    skip "this Ruby has no DWARF" if generator.stderr.include?("has no DWARF")
    major, minor = ruby_version.split(".")
    row = File.read(TABLE)[/^ +\.major = #{major}, \.minor = #{minor},.*?^    \},/m]

    assert_exit 0, generator
    refute_nil row, "the table lacks this row:\n#{generator.stdout}"
    assert_equal fields_of(row), fields_of(generator.stdout)
  end

  def test_members_that_moved_or_vanished_are_named
    generator = finish(GENERATOR, compile("-g"))

    assert_exit 1, generator
    assert_empty generator.stdout
    assert_includes generator.stderr, "struct rb_vm_struct: self has moved: it is 8, and daemon/ruby/vm.c assumes 0\n"
    assert_includes generator.stderr, "struct rb_vm_struct: ractor.main_thread has vanished\n"
    assert_includes generator.stderr, "struct rb_thread_struct has vanished\n"
  end

  def test_a_file_without_dwarf_is_refused
    generator = finish(GENERATOR, compile("-g0"))

    assert_exit 1, generator
    assert_match(/vm\.o has no DWARF/, generator.stderr)
  end

  private

  # Where a search starts need not be exact, and a build without its history is dated when it is made.
  def fields_of(row)
    row.scan(/\.(\w+) = ([^,{}]+)/).reject { |name, value| name.end_with?("_near", "date") || %w[0 false].include?(value) }.sort
  end

  def compile(flag)
    File.write(scratch("vm.c"), "struct rb_vm_struct { long added, self; } vm;")
    scratch("vm.o").tap { |path| finish!("gcc", flag, "-c", "-o", path, scratch("vm.c")) }
  end
end
