# The tests of test/vm/ on other kernels, in QEMU. docs/testing.md describes them.

# Debian releases, whose kernels are Linux 5.10, 6.1 and 6.12; and Debian 12 for arm64.
KERNELS  ?= bullseye bookworm trixie arm64
# Files or directories of end-to-end tests, then minitest's options.
VM_TESTS ?= test/vm

ARM64_ROOT  = $(abspath $(CACHE))/arm64-root
ARM64_BUILD = $(BUILD)/arm64
X86_GUESTS  = $(addprefix guest/,$(sort bullseye $(filter-out arm64,$(KERNELS))))

RUN_ON_ARM64 = test/vm/run $(CACHE)/kernels/arm64 env $(TEST_ENV) \
               RBLOUPE=/host$(abspath $(ARM64_BUILD))/rbloupe ruby test/e2e/run.rb

.PHONY: test-kernels test-oldest-kernel $(X86_GUESTS) guest/arm64

test-kernels:
	@failed=; for kernel in $(KERNELS); do \
	    echo "== $$kernel"; \
	    $(MAKE) --no-print-directory guest/$$kernel || failed="$$failed $$kernel"; \
	done; [ -z "$$failed" ] || { echo "Failed on$$failed"; exit 1; }

test-oldest-kernel: VM_TESTS = test/vm/kernel_test.rb
test-oldest-kernel: guest/bullseye

$(X86_GUESTS): guest/%:
	$(call install_and_build,demo test vm,all)
	@test/vm/fetch-kernel $* $(CACHE)/kernels/$*
	test/vm/run $(CACHE)/kernels/$* env $(TEST_ENV) $(RUBY) test/e2e/run.rb $(VM_TESTS)
	@set -e; for file in $(if $(filter test/vm,$(VM_TESTS)),$(wildcard test/vm/alone/*.rb)); do \
	    test/vm/run $(CACHE)/kernels/$* env $(TEST_ENV) $(RUBY) test/e2e/run.rb $$file; done

guest/arm64:
	@scripts/install-packages build vm arm64
	@test/vm/make-arm64-root bookworm $(ARM64_ROOT)
	@test/vm/add-arm64-ruby bullseye 2.7 $(ARM64_ROOT)
	@test/vm/fetch-kernel bookworm $(CACHE)/kernels/arm64 $(ARM64_ROOT)
	+@PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) \
	    PKG_CONFIG_LIBDIR=$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(ARM64_ROOT)/usr/share/pkgconfig \
	    $(MAKE) $(AFTER_SETUP) BUILD=$(ARM64_BUILD) SYSROOT=$(ARM64_ROOT) AR=aarch64-linux-gnu-ar \
	        CC='aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT)' all
	@$(HAND_BACK)
	$(RUN_ON_ARM64) $(VM_TESTS)
	$(if $(filter test/vm,$(VM_TESTS)),VM_INTERRUPT_ANYWHERE=1 $(RUN_ON_ARM64) test/vm/half_built_arm64.rb)
