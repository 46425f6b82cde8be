require_relative "../helper"
require_relative "../support/accounts"

# On any Ruby, with stand-ins that have the frameworks' entry methods and file names.
class FrameworkFramesTest < EndToEndTest
  include Accounts

  def test_requests_that_interleave_in_fibers = assert_account_of_command(5, *command("fibers.rb"))
  def test_nested_routes = assert_account_of_command(4, *command("roda_app.rb"))
  def test_jobs_that_are_classes_or_modules = assert_account_of_command(5, *command("resque_jobs.rb"))
  def test_an_app_in_a_rackup_file_under_any_server = assert_account_of_command(2, *command("by_hand.ru"))

  private

  def command(name) = [*RUBY, "--disable-gems", "-I", fixture("frameworks/stand_ins"), fixture("frameworks/#{name}")]
end
