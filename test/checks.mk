# Tests, lint, benchmarks and the demo. docs/testing.md describes them.

RUBY         ?= ruby
RUBIES       ?= 2.7 3.1 3.2 3.3 3.4 4.0
CACHE        ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rbloupe
RUBIES_DIR   ?= $(CACHE)/rubies
SPEEDSCOPE   ?= $(CACHE)/speedscope
BUILDS       ?= stripped-3.2 stripped-3.3 stripped-3.4 stripped-4.0 debian-11 debian-13 musl musl-stripped \
                embed-linked embed-dlopen embed-thread embed-static newer-fits newer-differs
CLANG_FORMAT ?= clang-format
CLANG_TIDY   ?= clang-tidy
# The analyzer's steps in one function. With its own 225,000, lint takes three times as long.
TIDY_STEPS   ?= 30000
JOBS         ?= $(shell nproc)
# Files or directories of end-to-end tests, then minitest's options.
E2E          ?= test/e2e
RUBIES_E2E   ?= test/e2e/rubies test/e2e/doctor_process_test.rb

TIDY_FLAGS = -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_STEPS)
SANITIZE := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

UNIT_SOURCES := $(wildcard test/unit/*_test.c)
UNIT_TESTS   := $(UNIT_SOURCES:%.c=$(BUILD)/%)
C_FILES       = $(shell find bpf daemon extension test -name '*.[ch]')
TIDY_HOST    := $(addprefix tidy/,$(SOURCES) $(wildcard test/unit/*.c test/fuzz/*.c) test/fixtures/embed.c test/fixtures/slow_boot.c \
                    test/bench/replay_history.c)
TIDY_BPF     := $(addprefix tidy/,$(wildcard bpf/*.bpf.c test/bench/*.bpf.c))
TIDY_IN_RUBY := $(addprefix tidy/,$(wildcard extension/*.c))
BASELINE_BPF := $(filter-out bpf/timer.bpf.c,$(BPF_SOURCES)) test/bench/baseline.bpf.c

# A second make, since this one may have started before the packages were there.
AFTER_SETUP = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS)) \
              $(if $(filter file,$(origin BPFTOOL)),BPFTOOL="$$(scripts/find-bpftool)")
# Files left to root would break the user's next plain `make`.
HAND_BACK = $(if $(SUDO_UID),chown -R --from=0 $(SUDO_UID):$(SUDO_GID) $(BUILD))
# GLib's slices would hide leaks, and its criticals are our bugs.
TEST_ENV = RBLOUPE=$(abspath $(BUILD)/rbloupe) G_SLICE=always-malloc G_DEBUG=fatal-criticals

define install_and_build
@scripts/install-packages build $(1)
+@$(MAKE) $(AFTER_SETUP) $(2)
@$(HAND_BACK)
endef

.PHONY: demo test test-unit test-e2e test-rubies test-builds test-sanitizers test-shares unit-tests bench soak \
        speedscope lint format format-check tidy $(TIDY_HOST) $(TIDY_BPF) $(TIDY_IN_RUBY)

demo:
	@echo "Building rbloupe, which takes about a minute the first time."
	$(call install_and_build,demo,--silent all)
	@scripts/demo $(BUILD)/rbloupe

test: test-unit
test test-e2e:
	$(call install_and_build,demo test,all)
	$(TEST_ENV) SPEEDSCOPE=$(abspath $(SPEEDSCOPE)) $(RUBY) test/e2e/run.rb $(E2E)

speedscope:
	@scripts/install-speedscope $(SPEEDSCOPE)

test-unit:
	$(call install_and_build,unit,unit-tests)
	@failed=0; for program in $(UNIT_TESTS); do $(TEST_ENV) $$program || failed=1; done; exit $$failed

test-rubies:
	$(call install_and_build,demo test,all)
	@scripts/install-rubies $(RUBIES_DIR) $(RUBIES)
	@failed=; for version in $(RUBIES); do \
	    echo "== Ruby $$version"; \
	    $(TEST_ENV) TEST_RUBY=$(abspath $(RUBIES_DIR))/$$version/bin/ruby \
	        $(RUBY) test/e2e/run.rb $(RUBIES_E2E) || failed="$$failed $$version"; \
	done; [ -z "$$failed" ] || { echo "Failed on Ruby$$failed"; exit 1; }

test-builds:
	$(call install_and_build,demo test builds,all)
	@$(TEST_ENV) RUBY=$(RUBY) test/builds/run $(CACHE)/builds $(RUBIES_DIR) $(BUILDS) $(abspath $(EXTRA_RUBIES))

test-sanitizers:
	$(MAKE) --no-print-directory BUILD=$(BUILD)/sanitizers CFLAGS='$(SANITIZE)' test

bench:
	$(call install_and_build,demo test bench $(if $(OTEL),vm otel),all $(BUILD)/test/bench/replay_history)
	@$(if $(OTEL),test/vm/fetch-kernel trixie $(CACHE)/kernels/trixie)
	+@$(MAKE) -s $(AFTER_SETUP) BUILD=$(BUILD)/baseline BPF_SOURCES='$(BASELINE_BPF)' all
	RBLOUPE=$(abspath $(BUILD)/rbloupe) BASELINE=$(abspath $(BUILD)/baseline/rbloupe) \
	    OTEL_KERNEL=$(CACHE)/kernels/trixie $(RUBY) test/bench/run.rb $(BENCH)

$(BUILD)/test/bench/replay_history: %: %.o $(BUILD)/librbloupe.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

soak:
	$(call install_and_build,demo test,all)
	$(TEST_ENV) $(RUBY) test/e2e/run.rb test/soak

test-shares:
	$(call install_and_build,demo test,all)
	$(TEST_ENV) $(RUBY) test/e2e/run.rb test/shares

lint:
	$(call install_and_build,unit lint npm,--keep-going --output-sync lint-layers lint-new-files lint-tests format-check tidy)

format:
	$(CLANG_FORMAT) -i $(C_FILES)

format-check:
	@$(CLANG_FORMAT) --dry-run -Werror $(C_FILES)

tidy: $(TIDY_HOST) $(TIDY_BPF) $(TIDY_IN_RUBY)

$(TIDY_HOST): tidy/%: $(GENERATED)
	@$(CLANG_TIDY) --quiet $* -- $(COMPILE) $(TIDY_FLAGS)

$(TIDY_IN_RUBY): tidy/%:
	@$(CLANG_TIDY) --quiet $* -- $(EXTENSION_COMPILE) $(TIDY_FLAGS)

$(TIDY_BPF): tidy/%:
	@$(CLANG_TIDY) --quiet $* -- $(BPF_COMPILE) $(TIDY_FLAGS)

unit-tests: $(UNIT_TESTS)

# It comes before the library, and so takes the place of process/memory.c.
$(BUILD)/test/unit/names_test: $(BUILD)/test/fuzz/image.o
$(BUILD)/test/unit/names_test: private LDLIBS += -Wl,--wrap=task_read

$(UNIT_TESTS): %: %.o $(BUILD)/librbloupe.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LDLIBS) \
	    $(shell $(PKG_CONFIG) --libs cmocka)

-include $(UNIT_TESTS:=.d) $(BUILD)/test/bench/replay_history.d
