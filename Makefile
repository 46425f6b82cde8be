# `make` only builds. docs/testing.md lists the other targets.

VERSION := 0.1.0
BUILD   ?= build

CLANG      ?= clang
BPFTOOL    ?= $(or $(shell scripts/find-bpftool),bpftool)
PROTOC_C   ?= protoc-c
PKG_CONFIG ?= pkg-config

LIBRARIES := $(shell grep -o '^[a-z][^ ]*' scripts/libraries.txt)
ARCH      ?= $(shell $(CC) -dumpmachine | cut -d- -f1)
# When cross-compiling, where the other system is unpacked.
SYSROOT   ?=

CFLAGS   ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wformat=2 -Wundef -Wvla
INCLUDES  = -I. -Idaemon -isystem $(BUILD)/gen \
            $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES)))
COMMA    := ,
ASSETS   := $(sort $(wildcard $(addprefix daemon/web/*/*.,html css js svg)))
DEFINES  := -D_GNU_SOURCE -DRBLOUPE_VERSION='"$(VERSION)"'
# With -fexceptions, a thread that ends inside a stalled call frees what its frames hold.
COMPILE   = -std=gnu11 -fexceptions -pthread $(WARNINGS) $(DEFINES) $(INCLUDES) $(CPPFLAGS)
LDLIBS    = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -pthread -lm -l:libstdc++.so.6
BPF_COMPILE = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Wall -Wextra -Werror -D__$(ARCH)__ -I. \
              -idirafter $(SYSROOT)/usr/include/$(shell $(CC) -print-multiarch) \
              $(shell $(PKG_CONFIG) --cflags libbpf)
# It is loaded by any Ruby, with any C library, so it takes none of the daemon's flags or libraries.
EXTENSION_COMPILE = -std=gnu11 -O2 -fPIC -fvisibility=hidden -fno-strict-aliasing -fno-stack-protector \
                    -U_FORTIFY_SOURCE -D_GNU_SOURCE -DWALK_IN_RUBY $(WARNINGS) -I.
EXTENSION_LINK    = -shared -nostdlib -s -Wl,-z,now,-z,noexecstack

SOURCES     := $(wildcard daemon/*/*.c daemon/*/*/*.c)
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
PROTOS      := $(wildcard proto/*.proto)
PROTO_C     := $(PROTOS:proto/%.proto=$(BUILD)/gen/%.pb-c.c)
GENERATED   := $(PROTO_C) $(BUILD)/gen/rbloupe.skel.h
BPF_OBJECTS := $(BPF_SOURCES:%.c=$(BUILD)/%.o)
OBJECTS     := $(SOURCES:%.c=$(BUILD)/%.o) $(PROTO_C:.c=.o)
EXTENSION   := $(BUILD)/extension/rbloupe_calls.so
MAIN        := $(BUILD)/daemon/cli/main.o

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/rbloupe

$(BUILD)/rbloupe: $(MAIN) $(BUILD)/librbloupe.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

# Everything but main(), so that unit tests link only what they use.
$(BUILD)/librbloupe.a: $(filter-out $(MAIN),$(OBJECTS))
	rm -f $@
	$(AR) qcs $@ $^

# The compiler's own errors would not say that a library is too old.
$(PROTO_C) $(BPF_OBJECTS): | $(BUILD)/libraries-checked
$(BUILD)/libraries-checked: scripts/libraries.txt
	@PKG_CONFIG='$(PKG_CONFIG)' scripts/check-libraries pkg-config
	@mkdir -p $(@D) && touch $@

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(COMPILE) $(CFLAGS) -MD -MP -c -o $@ $<

# The compiler's own list of dependencies leaves out what the assembler includes.
$(BUILD)/daemon/cli/session/preamble.o: daemon/cli/session/preamble.rb $(EXTENSION)
$(BUILD)/daemon/cli/session/preamble.o tidy/daemon/cli/session/preamble.c: \
    DEFINES += -DRBLOUPE_EXTENSION='"$(EXTENSION)"'
$(BUILD)/daemon/base/assets.o: $(ASSETS) $(sort $(dir $(ASSETS)))
$(BUILD)/daemon/base/assets.o tidy/daemon/base/assets.c: \
    DEFINES += -DRBLOUPE_ASSETS='"$(subst $() ,$(COMMA),$(ASSETS:daemon/web/%=%))"'

$(EXTENSION): $(wildcard extension/*.[ch] bpf/*.h bpf/walk/*.h)
	@mkdir -p $(@D)
	$(CC) $(EXTENSION_COMPILE) $(EXTENSION_LINK) -o $@ $(filter %.c,$^)

$(BUILD)/gen/%.o: $(BUILD)/gen/%.c
	$(CC) $(INCLUDES) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/gen/%.pb-c.c: proto/%.proto
	@mkdir -p $(@D)
	$(PROTOC_C) --proto_path=proto --c_out=$(@D) $<

$(BUILD)/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_COMPILE) -MD -MP -c -o $@ $<

$(BUILD)/gen/rbloupe.skel.h: $(BPF_OBJECTS)
	@mkdir -p $(@D)
	$(BPFTOOL) gen object $(BUILD)/bpf/rbloupe.o $^
	$(BPFTOOL) gen skeleton $(BUILD)/bpf/rbloupe.o name rbloupe_bpf > $@

clean:
	rm -rf $(BUILD)

-include test/checks.mk test/coverage.mk test/lint.mk test/fuzz.mk test/kernels.mk
-include $(wildcard deploy/*.mk)
-include $(OBJECTS:.o=.d) $(BPF_OBJECTS:.o=.d)
