VERSION := 0.1.0
PREFIX ?= /usr/local
BUILD ?= build

CLANG ?= clang
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
# Debian's pytest and scapy are installed for this interpreter.
PYTHON ?= /usr/bin/python3

LIBRARIES := libbpf yaml-0.1 jansson libsodium libpcap libevent ncursesw libmnl libxdp hiredis
WARNINGS := -Wall -Wextra -Wshadow -Wno-unused-parameter $(if $(WERROR),-Werror)

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
USER_FLAGS := -std=gnu17 -D_GNU_SOURCE -DVERSION='"$(VERSION)"' -I. -Iloader -isystem $(BUILD) \
	$(WARNINGS) -Wmissing-prototypes -Wno-missing-field-initializers \
	$(shell pkg-config --cflags $(LIBRARIES))
LDLIBS := -Wl,--as-needed $(shell pkg-config --libs $(LIBRARIES)) -lm -pthread
BPF_FLAGS := -std=gnu17 -target bpf -mcpu=v3 -O2 -g -I. $(WARNINGS) -fdebug-prefix-map=$(CURDIR)=. \
	-idirafter /usr/include/$(shell $(CC) -print-multiarch)

objects = $(patsubst %.c,$(BUILD)/%.o,$(filter-out %.bpf.c,$(1)))
programs = $(patsubst %.c,$(BUILD)/%,$(wildcard $(1)))

CORE := $(call objects,$(filter-out loader/commands/%,$(wildcard loader/*/*.c)))
COMMANDS := $(call objects,loader/main.c $(wildcard loader/commands/*.c))
SUPPORT := $(call objects,$(wildcard tests/support/*.c))
UNIT_TESTS := $(call programs,tests/unit/test_*.c)
VERDICT_TESTS := $(call programs,tests/verdict/test_*.c)
BENCHES := $(call programs,tests/bench/bench_*.c)
BENCH_SUPPORT := $(call objects,$(filter-out tests/bench/bench_%,$(wildcard tests/bench/*.c)))
BENCH_SKELETONS := $(patsubst %.bpf.c,$(BUILD)/%.skel.h,$(wildcard tests/bench/*.bpf.c))
E2E_TOOLS := $(call programs,tests/e2e/*.c)
SKELETON := $(BUILD)/bpf/xdplimit.skel.h

.PHONY: all test-programs test test-kernels soak bench lint format clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/xdplimit

$(BUILD)/%.bpf.o: %.bpf.c Makefile
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -c $< -o $@

# Linking drops the DWARF and keeps the BTF.
$(BUILD)/%.skel.h: $(BUILD)/%.bpf.o
	$(BPFTOOL) gen object $(@:.skel.h=.linked.o) $<
	{ echo '// NOLINTBEGIN' && $(BPFTOOL) gen skeleton $(@:.skel.h=.linked.o) \
		name $(notdir $*)_bpf && echo '// NOLINTEND'; } > $@

$(BUILD)/%.o: %.c Makefile | $(SKELETON)
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c $< -o $@

$(BUILD)/loader/service/exchange_worker.o: loader/service/exchange.lua

$(BUILD)/libxdplimit.a: $(CORE)
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/xdplimit: $(COMMANDS) $(BUILD)/libxdplimit.a
$(UNIT_TESTS) $(VERDICT_TESTS): %: %.o $(SUPPORT) $(BUILD)/libxdplimit.a
$(BENCHES): %: %.o $(BENCH_SUPPORT) $(SUPPORT) $(BUILD)/libxdplimit.a
$(E2E_TOOLS): %: %.o
$(BENCHES:=.o) $(BENCH_SUPPORT): | $(BENCH_SKELETONS)
$(UNIT_TESTS) $(VERDICT_TESTS) $(BENCHES): LDLIBS += -lcmocka

$(BUILD)/xdplimit $(UNIT_TESTS) $(VERDICT_TESTS) $(BENCHES) $(E2E_TOOLS):
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

test-programs: all $(UNIT_TESTS) $(VERDICT_TESTS) $(E2E_TOOLS) $(BENCHES)

test: test-programs
	BUILD=$(BUILD) $(PYTHON) -m pytest tests

GUEST_TESTS := $(wildcard tests/guest/test_*.sh)
GUEST_TOOLS := $(BUILD)/xdplimit $(BUILD)/tests/e2e/flood
XDP_OBJECTS := /usr/lib/*/bpf/xdp-dispatcher.o /usr/lib/*/bpf/xdpfilt_alw_udp.o
VM = BUILD=$(BUILD) scripts/vm
TOOLED_VM = VM_TOOLS="$(GUEST_TOOLS) bash ip xdp-filter xdp-loader" \
	VM_FILES="tests/guest/lab.sh $(wildcard $(XDP_OBJECTS))" $(VM)

# Emulation is slow, so only the oldest verifier gets every verdict test, in a guest of their own.
.PHONY: test-verdicts-6.1 test-guest-6.1 test-guest-6.12
test-kernels: test-verdicts-6.1 test-guest-6.1 test-guest-6.12
test-verdicts-6.1: $(VERDICT_TESTS)
	$(VM) 6.1 $^
test-guest-6.12: $(patsubst %,$(BUILD)/tests/verdict/test_%,largest actions parser)
test-guest-6.1 test-guest-6.12: $(GUEST_TOOLS)
	$(TOOLED_VM) $(@:test-guest-%=%) $(filter $(VERDICT_TESTS),$^) $(GUEST_TESTS)

soak: all $(E2E_TOOLS)
	BUILD=$(BUILD) PYTHONPATH=tests/e2e $(PYTHON) tests/soak.py

bench: all $(BENCHES) $(E2E_TOOLS)
	@for bench in $(BENCHES); do $$bench || exit; done
	@for bench in $(wildcard tests/bench/bench_*.py); do \
		BUILD=$(BUILD) PYTHONPATH=tests/e2e $(PYTHON) $$bench || exit; done

include packaging/packaging.mk tests/fuzz/fuzz.mk

C_FILES := $(shell find bpf maps loader tests -name '*.[ch]')
TIDY := $(patsubst %.c,$(BUILD)/%.tidy,$(filter %.c,$(C_FILES)))

$(BUILD)/%.bpf.tidy: %.bpf.c $(BUILD)/%.bpf.o .clang-tidy
	clang-tidy --quiet $< -- $(BPF_FLAGS) 2>/dev/null
	@touch $@

$(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy
	clang-tidy --quiet $< -- $(USER_FLAGS) 2>/dev/null
	@touch $@

lint: $(TIDY)
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck -x .ci/run $(shell grep -rlE '^\#!.*sh$$' scripts tests/guest) packaging/completion.bash packaging/debian/*
	$(PYTHON) -m flake8 --max-line-length 100 tests

format:
	clang-format -i $(C_FILES)

clean:
	$(RM) -r $(BUILD)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
