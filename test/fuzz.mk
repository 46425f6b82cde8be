# libFuzzer targets. docs/testing.md describes them.

FUZZ_SOURCES  := $(wildcard test/fuzz/*_fuzz.c)
FUZZ          ?= $(FUZZ_SOURCES:test/fuzz/%_fuzz.c=%)
FUZZ_PROGRAMS := $(FUZZ_SOURCES:%.c=$(BUILD)/%)
FUZZ_CFLAGS   := $(SANITIZE) -fsanitize=fuzzer-no-link

.PHONY: fuzz fuzz-programs

fuzz:
	$(call install_and_build,fuzz,BUILD=$(BUILD)/fuzz CC=$(CLANG) CFLAGS='$(FUZZ_CFLAGS)' fuzz-programs)
	@CC=$(CLANG) FUZZ_SECONDS=$(FUZZ_SECONDS) test/fuzz/run $(BUILD)/fuzz $(FUZZ)

fuzz-programs: $(FUZZ_PROGRAMS)

# It comes before the library, and so takes the place of process/memory.c.
$(BUILD)/test/fuzz/memory_fuzz: $(BUILD)/test/fuzz/image.o

# These read a real process, and change what they have read.
WRAPPED = open
$(BUILD)/test/fuzz/heap_fuzz $(BUILD)/test/fuzz/snapshot_fuzz: private WRAPPED = open pread
$(BUILD)/test/fuzz/heap_fuzz $(BUILD)/test/fuzz/snapshot_fuzz: $(BUILD)/test/fuzz/live_ruby.o

$(FUZZ_PROGRAMS): %: %.o $(BUILD)/test/fuzz/fuzz.o $(BUILD)/librbloupe.a
	$(CC) $(CFLAGS) $(LDFLAGS) -fsanitize=fuzzer $(WRAPPED:%=-Xlinker --wrap=%) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LDLIBS)

-include $(wildcard $(BUILD)/test/fuzz/*.d)
