require_relative "browser"

# For tests that look at storefront.rb in a browser.
module Storefront
  HOSTILE_AS_TEXT = "</title>]]><script>alert(1)</script>\"'&\\x1b[31m\\x0a".freeze

  # A browser takes seconds to start, so the tests of a class have a tab each in one.
  def browser
    @browser ||= begin
      obstacle = Browser.obstacle(self)
      skip obstacle if obstacle
      self.class.shared[:browser]&.tap(&:change_tab) || (self.class.shared[:browser] = Browser.new(self.class.harness))
    end
  end

  # Sets @guilty_line.
  def start_storefront(*arguments)
    start(*ruby_command("storefront.rb", *arguments), env: { "RBLOUPE_SERVICE" => "shop" })
      .tap { |target| @guilty_line = target.next_report }
  end

  # Cart#checkout is new, and Cart#retired only in the base.
  def comparison(format)
    scratch # before threads race to make it
    now, base = in_parallel([[], ["retired"]]) do |arguments|
      target = start_storefront(*arguments)
      scratch("#{target.pid}.pprof").tap do |path|
        finish!(Harness::RBLOUPE, "record", "--pid", target.pid, "--rate", 999, "--duration", 0.4, "--file", path)
        target.kill
      end
    end
    finish!(Harness::RBLOUPE, "report", "--input", now, "--base", base, "--format", format).stdout
  end
end
