# The checks of `make lint` other than clang's. docs/testing.md describes them.

LINTERS   ?= $(CACHE)/linters
LINT_ENV   = LINTERS=$(abspath $(LINTERS)) BUILD=$(BUILD) CACHE=$(CACHE)
LINT_NEW  := lint-eslint lint-rubocop lint-shellcheck lint-tsc lint-pyflakes lint-mypy

.PHONY: linters lint-layers lint-new-files lint-tests $(LINT_NEW)

linters:
	@scripts/install-linters $(LINTERS)

lint-layers:
	@$(RUBY) test/lint/check-layers

lint-new-files: $(LINT_NEW)

lint-eslint lint-tsc: linters
$(LINT_NEW): lint-%:
	@$(LINT_ENV) $(RUBY) test/lint/check-new-files $*

lint-tests: linters
	@$(LINT_ENV) $(RUBY) test/e2e/run.rb test/lint
