# Which lines of the daemon the tests reach. docs/testing.md describes it.

COVERAGE := $(BUILD)/coverage
# Plain counters lose counts between threads, from which gcov then derives negative ones.
COVERAGE_CFLAGS := -O0 -g --coverage -fprofile-update=atomic

.PHONY: test-coverage

# An rbloupe that runs as another user cannot write its counts, and must not say so on the stderr
# that a test reads. A failed test still leaves a report.
test-coverage:
	@scripts/install-packages gcov
	@mkdir -p $(COVERAGE)/report && find $(COVERAGE) -name '*.gcda' -delete && rm -f $(COVERAGE)/report/*
	+@failed=0; \
	GCOV_ERROR_FILE=/dev/null \
	    $(MAKE) --no-print-directory BUILD=$(COVERAGE) CC=gcc CFLAGS='$(COVERAGE_CFLAGS)' test || failed=1; \
	gcovr -j $(JOBS) --root . --filter daemon/ --json-summary $(COVERAGE)/report/summary.json \
	    --html-details $(COVERAGE)/report/index.html $(COVERAGE)/daemon && \
	    $(RUBY) test/coverage/by-directory $(COVERAGE)/report/summary.json || failed=1; \
	$(if $(SUDO_UID),$(HAND_BACK);) exit $$failed
