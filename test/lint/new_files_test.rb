require_relative "helper"

class EslintTest < LintTest
  def command = %w[check-new-files eslint]

  def test_new_source_and_tests_are_checked
    assert_rejects %r{web/page/new.js.*no-undef.*test/new.mjs.*no-undef}m,
                   "daemon/web/page/new.js" => "process.exit();\n", "test/new.mjs" => "missing();\n"
  end

  def test_modern_syntax_passes_and_old_files_are_left_alone
    assert_accepts "daemon/web/page/new.js" => "export class A { #b = document.body?.id ?? ''; c = this.#b; }\n",
                   "daemon/web/page/dom.js" => "missing();\n"
  end
end

class RubocopTest < LintTest
  def command = %w[check-new-files rubocop]

  def test_new_files_are_found_by_name_and_by_first_line
    assert_rejects %r{scripts/new:.*UselessAssignment.*test/new_test.rb:.*UselessAssignment}m,
                   "scripts/new" => "#!/usr/bin/env ruby\nunused = 1\n", "test/new_test.rb" => "unused = 1\n"
  end

  def test_style_and_old_files_are_left_alone
    assert_accepts "test/new.rb" => "def camelCase( a ) = {a:}\n", "test/e2e/helper.rb" => "unused = 1\n"
  end
end

class ShellcheckTest < LintTest
  BAD = "#!/bin/sh\nls $1\n".freeze

  def command = %w[check-new-files shellcheck]

  def test_new_files_are_found_by_name_and_by_first_line
    assert_rejects %r{\.ci/new:.*SC2086.*new.bash:.*SC2086.*scripts/new:.*SC2086}m,
                   ".ci/new" => BAD, "new.bash" => "ls $1\n", "scripts/new" => "#!/usr/bin/env bash\nls $1\n"
  end

  def test_old_files_builds_and_zsh_are_left_alone
    assert_accepts "scripts/demo" => BAD, "build/new" => BAD, "scripts/new" => "#!/bin/zsh\nls $1\n"
  end
end

class TscTest < LintTest
  UNTYPED = "export function same(value) { return value; }\n".freeze
  IMPORT = %(import { same } from "./dom.js";\n).freeze

  def command = %w[check-new-files tsc]

  def test_new_source_needs_types = assert_rejects(/new.js.*TS7006/, "daemon/web/page/new.js" => UNTYPED)

  def test_tests_and_imported_old_files_need_none
    assert_accepts "daemon/web/page/new.js" => "#{IMPORT}same(1);\n", "daemon/web/page/dom.js" => UNTYPED,
                   "test/new.js" => UNTYPED
  end

  def test_an_old_files_errors_hide_none_of_a_new_one
    files = { "daemon/web/page/new.js" => "#{IMPORT}same(document.querySelector('a').href);\n" }
    assert_rejects(/new.js.*possibly 'null'/, files.merge("daemon/web/page/dom.js" => UNTYPED))
    assert_rejects(/dom.js.*TS1\d{3}/, files.merge("daemon/web/page/dom.js" => "export function same( {\n"))
  end
end

class PyflakesTest < LintTest
  def command = %w[check-new-files pyflakes]

  def test_new_source_and_tests_are_checked = assert_rejects(/new.py.*undefined name/, "test/new.py" => "absent()\n")
end

class MypyTest < LintTest
  UNTYPED = "def same(value):\n    return value\n".freeze

  def command = %w[check-new-files mypy]

  def test_new_source_needs_types = assert_rejects(/new.py.*no-untyped-def/, "scripts/new.py" => UNTYPED)
  def test_tests_need_none = assert_accepts("test/new.py" => UNTYPED)
end
