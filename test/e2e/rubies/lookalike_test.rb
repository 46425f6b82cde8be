require_relative "../helper"

# Code that no method's serial number tells apart from what was at its addresses before.
class LookalikeTest < EndToEndTest
  def test_classes_that_share_a_definition
    assert_told_apart("class") { |leaf| leaf.name[/\AClass(\d+)#work\z/, 1]&.to_i }
  end

  def test_files_whose_paths_end_alike
    assert_told_apart("path") { |leaf| leaf.file[%r{\A/(\d+)/views}, 1]&.then { _1.to_i - 100 } }
  end

  def test_versions_of_one_file
    assert_told_apart("line") { |leaf| leaf.line - 2 if leaf.file == "row.erb" && leaf.line > 1 }
  end

  def test_a_method_that_is_refined_while_it_runs
    script = <<~RUBY
      class App
        def run
          i = 0
          i += 1 while i < 2_000 # long enough for a sample, which is named only after the change
          Module.new { refine(App) { def run; end } }
          i += 1 while i < 5_000_000
        end
      end
      sleep 0.05
      App.new.run
    RUBY
    assert_busy_in "App#run", record("-r", 9999, "--", *RUBY, "--disable-gems", "-e", script).first.samples
  end

  private

  def assert_told_apart(kind)
    samples = record("-r", 1999, "--", *ruby_command("lookalikes.rb", kind)).first.samples
    pairs = samples.filter_map do |sample|
      seen = yield sample.frames.last
      [sample.names.grep(/#via\d+\z/).first[/\d+/].to_i, seen] if seen
    end.uniq

    assert_operator pairs.size, :>=, 10, "too few of the twenty were named in #{samples}"
    assert_empty(pairs.reject { |expected, seen| expected == seen })
  end
end
