ENV["MT_NO_PLUGINS"] = "1"
require "fileutils"
require "minitest/autorun"
require "open3"
require "tmpdir"

# Runs a checker in a tree that holds only the given files, and no git history.
class LintTest < Minitest::Test
  def assert_accepts(files)
    output, status = check(files)
    assert_predicate status, :success?, output
  end

  def assert_rejects(message, files)
    output, status = check(files)
    assert_equal 1, status.exitstatus, output
    assert_match message, output
  end

  private

  def check(files)
    Dir.mktmpdir("rbloupe-lint") do |tree|
      files.each do |path, text|
        FileUtils.mkdir_p(File.dirname("#{tree}/#{path}"))
        File.write("#{tree}/#{path}", text)
      end
      program, *arguments = command
      Open3.capture2e("#{__dir__}/#{program}", *arguments, chdir: tree)
    end
  end
end
