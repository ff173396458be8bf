VERSION := 0.3.0
PREFIX ?= /usr/local
BUILD ?= build

CLANG ?= clang
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
# Debian's pytest and scapy are installed for this interpreter.
PYTHON ?= /usr/bin/python3

LIBRARIES := libbpf yaml-0.1 jansson libsodium libpcap libevent ncursesw libmnl libxdp hiredis \
	libseccomp zlib simdjson libmaxminddb libcares
WARNINGS := -Wall -Wextra -Wshadow -Wno-unused-parameter -Wno-missing-field-initializers \
	$(if $(WERROR),-Werror)

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
USER_FLAGS := -std=gnu17 -D_GNU_SOURCE -DVERSION='"$(VERSION)"' -I. -Iloader -isystem $(BUILD) \
	$(WARNINGS) -Wmissing-prototypes \
	$(shell pkg-config --cflags $(LIBRARIES))
LDLIBS := -Wl,--as-needed $(shell pkg-config --libs $(LIBRARIES)) -lcsv -lunistring -lstdc++ -lm -pthread
# For the one file that calls simdjson.
CXX_FLAGS := -x c++ -std=gnu++17 -fno-exceptions -fno-rtti -Iloader $(WARNINGS) \
	$(shell pkg-config --cflags simdjson)
BPF_FLAGS := -std=gnu17 -target bpf -mcpu=v3 -O2 -g -I. $(WARNINGS) -fdebug-prefix-map=$(CURDIR)=. \
	-idirafter $(SYSROOT)/usr/include/$(shell $(CC) -print-multiarch)

objects = $(patsubst %.c,$(BUILD)/%.o,$(filter-out %.bpf.c,$(1)))
programs = $(patsubst %.c,$(BUILD)/%,$(wildcard $(1)))
# The files named $(2) at any depth under $(1).
find = $(sort $(shell find $(1) -type f -name '$(2)'))

LOADER_SOURCES := $(call find,loader,*.c)
COMMANDS := $(call objects,$(filter loader/main.c loader/commands/%,$(LOADER_SOURCES)))
CXX_SOURCES := $(call find,loader,*.cpp)
CORE := $(filter-out $(COMMANDS),$(call objects,$(LOADER_SOURCES))) $(CXX_SOURCES:%.cpp=$(BUILD)/%.o)
SUPPORT := $(call objects,$(wildcard tests/support/*.c))
UNIT_TESTS := $(call programs,tests/unit/test_*.c tests/unit/*/test_*.c)
VERDICT_TESTS := $(call programs,tests/verdict/*/test_*.c)
ORACLE := $(BUILD)/tests/oracle/test_oracle
ORACLE_PARTS := $(call objects,$(wildcard tests/oracle/*.c)) $(SUPPORT) $(BUILD)/libxdplimit.a
BENCHES := $(call programs,tests/bench/bench_*.c tests/bench/*/bench_*.c)
STOPWATCH := $(BUILD)/tests/bench/tools/stopwatch
BENCH_SUPPORT := $(call objects,$(filter-out tests/bench/bench_%,$(wildcard tests/bench/*.c)))
BENCH_SKELETONS := $(patsubst %.bpf.c,$(BUILD)/%.skel.h,$(wildcard tests/bench/*.bpf.c))
E2E_TOOLS := $(call programs,$(filter-out %.bpf.c,$(call find,tests/e2e,*.c)))
SKELETON := $(BUILD)/bpf/xdplimit.skel.h

.PHONY: all check test-programs test test-kernels test-compilers soak bench drills lint format clean FORCE
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/xdplimit

compile_bpf = $(1) $(BPF_FLAGS) -MMD -MP -c $< -o $@
compile_user = $(CC) $(1) $(USER_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c $< -o $@
link = $(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@
# Writes the version of compiler $(1) only if it differs, so that only a change rebuilds anything.
record_version = version=$$($(1) --version) && mkdir -p $(@D) && \
	{ [ "$$version" = "$$(cat $@ 2>/dev/null)" ] || echo "$$version" >$@; }

$(BUILD)/clang.version: FORCE
	@$(call record_version,$(CLANG))

$(BUILD)/%.bpf.o: %.bpf.c Makefile $(BUILD)/clang.version
	@mkdir -p $(@D)
	$(call compile_bpf,$(CLANG))

# Linking drops the DWARF and keeps the BTF.
$(BUILD)/%.skel.h: $(BUILD)/%.bpf.o
	$(BPFTOOL) gen object $(@:.skel.h=.linked.o) $<
	{ echo '// NOLINTBEGIN' && $(BPFTOOL) gen skeleton $(@:.skel.h=.linked.o) \
		name $(notdir $*)_bpf && echo '// NOLINTEND'; } > $@

$(BUILD)/%.o: %.c Makefile | $(SKELETON)
	@mkdir -p $(@D)
	$(call compile_user)

$(BUILD)/%.o: %.cpp Makefile
	@mkdir -p $(@D)
	$(CC) $(CXX_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c $< -o $@

# The assembler includes the scripts, so the compiler does not list them as dependencies.
$(call objects,$(shell grep -l '\.incbin' $(LOADER_SOURCES))): $(call find,loader,*.lua) \
	$(call find,loader,*.js)

$(BUILD)/libxdplimit.a: $(CORE)
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/xdplimit: $(COMMANDS) $(BUILD)/libxdplimit.a
$(UNIT_TESTS) $(VERDICT_TESTS): %: %.o $(SUPPORT) $(BUILD)/libxdplimit.a
$(BUILD)/tests/unit/origin/test_origin: $(BUILD)/tests/unit/origin/simulation.o
$(BUILD)/tests/unit/origin/test_origin: LDLIBS := $(BUILD)/libxdplimit.a $(LDLIBS) -lcmocka
$(ORACLE): $(ORACLE_PARTS)
$(BENCHES): %: %.o $(BENCH_SUPPORT) $(SUPPORT) $(BUILD)/libxdplimit.a
$(STOPWATCH): %: %.o $(BENCH_SUPPORT) $(BUILD)/libxdplimit.a
$(E2E_TOOLS): %: %.o
$(BENCHES:=.o) $(STOPWATCH).o $(BENCH_SUPPORT): | $(BENCH_SKELETONS)
$(UNIT_TESTS) $(VERDICT_TESTS) $(ORACLE) $(BENCHES): LDLIBS += -lcmocka
$(BUILD)/tests/e2e/resolvers/ares_lookup: LDLIBS += -lcares

$(BUILD)/xdplimit $(UNIT_TESTS) $(VERDICT_TESTS) $(ORACLE) $(BENCHES) $(STOPWATCH) $(E2E_TOOLS):
	$(link)

# $(BUILD)/clang-N holds the binary and the verdict tests with that compiler's BPF object. Only the
# sources that include the skeleton are compiled again; the linker prefers them to the library's.
COMPILERS := clang-14 clang-16 clang-19 clang-22
SKELETON_USERS := $(call objects,$(shell grep -l 'xdplimit\.skel\.h' $(LOADER_SOURCES)))
built_with = $(patsubst $(BUILD)/%,$(BUILD)/$(1)/%,$(2))

define compiler_rules
$(BUILD)/$(1)/clang.version: FORCE
	@$$(call record_version,$(1))

$(BUILD)/$(1)/bpf/xdplimit.bpf.o: bpf/xdplimit.bpf.c Makefile $(BUILD)/$(1)/clang.version
	@mkdir -p $$(@D)
	$$(call compile_bpf,$(1))

$(call built_with,$(1),$(SKELETON_USERS)): $(BUILD)/$(1)/%.o: %.c Makefile \
		$(call built_with,$(1),$(SKELETON))
	@mkdir -p $$(@D)
	$$(call compile_user,-isystem $(BUILD)/$(1))

$(BUILD)/$(1)/xdplimit: $(COMMANDS) $(call built_with,$(1),$(SKELETON_USERS)) $(BUILD)/libxdplimit.a
	$$(link)

$(call built_with,$(1),$(VERDICT_TESTS)): $(BUILD)/$(1)/%: $(BUILD)/%.o $(SUPPORT) \
		$(call built_with,$(1),$(SKELETON_USERS)) $(BUILD)/libxdplimit.a
	@mkdir -p $$(@D)
	$$(link) -lcmocka
endef
$(foreach compiler,$(COMPILERS),$(eval $(call compiler_rules,$(compiler))))

# The upgrade tests attach over each release, built as it shipped: no setting of this make reaches it.
RELEASES := 0.1.0 0.2.0
COMMIT_0.1.0 := 0c412121c42758ca0f8d8834890e1681fc55c3eb
COMMIT_0.2.0 := e22530ff079cb1e275e23c37c83e8fa1b95edbea
RELEASED := $(BUILD)/released

.PHONY: released
released: $(RELEASES:%=$(RELEASED)/%/build/xdplimit)
$(RELEASED)/%/build/xdplimit:
	@git cat-file -e $(COMMIT_$*)^{commit} || { \
		echo "The upgrade tests need commit $(COMMIT_$*) from git history:" \
			"use a full clone, or run 'git fetch --unshallow'" >&2; exit 1; }
	$(RM) -r $(RELEASED)/$*
	mkdir -p $(RELEASED)/$*
	git archive $(COMMIT_$*) | tar -x -C $(RELEASED)/$*
	env -i PATH="$$PATH" make --silent --jobs "$$(nproc)" -C $(RELEASED)/$* CLANG=clang-14

test-programs: all nginx-module released crowdsec $(UNIT_TESTS) $(VERDICT_TESTS) $(ORACLE) $(E2E_TOOLS) $(BENCHES) \
	$(STOPWATCH)

# A target for each program, so that make -j runs them side by side.
CHECKS := $(UNIT_TESTS:=.check) $(VERDICT_TESTS:=.check)
check: $(CHECKS)
$(CHECKS): %.check: % FORCE
	@if output=$$($< 2>&1); then echo "ok $(<:$(BUILD)/%=%)"; else echo "$$output"; exit 1; fi

test: test-programs
	BUILD=$(BUILD) $(PYTHON) -m pytest tests

.PHONY: test-long
test-long: all nginx-module $(E2E_TOOLS)
	BUILD=$(BUILD) $(PYTHON) -m pytest -m long tests/e2e

GUEST_TESTS := $(filter-out %/test_portable.sh,$(wildcard tests/guest/test_*.sh))
FLOOD := $(filter %/flood %/play,$(E2E_TOOLS))
EXAMPLES := $(call find,examples,*)
XDP_OBJECTS := /usr/lib/*/bpf/xdp-dispatcher.o /usr/lib/*/bpf/xdpfilt_alw_udp.o
GUEST_LIBRARIES := tests/guest/lab.sh tests/guest/drivers/probes.sh
VM = BUILD=$(BUILD) VM_FILES="$(EXAMPLES) $(GUEST_LIBRARIES) $(wildcard $(XDP_OBJECTS))" scripts/vm
GUEST_TOOLS = $(filter %/xdplimit,$^) $(FLOOD) bash ip tc xdp-filter xdp-loader
TOOLED_VM = VM_TOOLS="$(GUEST_TOOLS)" $(VM)
verdict_tests = $(filter $(addprefix %/test_,$(1)),$(VERDICT_TESTS))
LOAD_TESTS := $(call verdict_tests,examples largest)

# Emulation is slow, so only the oldest verifier gets every verdict test, in a guest of their own.
# 6.12 gets the compiler that Debian 13 ships with it.
.PHONY: test-verdicts-6.1 test-verdicts-6.12 test-guest-6.1 test-guest-6.12
.PHONY: test-verifiers test-guests
test-kernels: test-verifiers test-guests
test-verifiers: test-clang-22-on-host test-verdicts-6.1 test-verdicts-6.12
test-guests: test-guest-6.1 test-guest-6.12
test-verdicts-6.1: $(VERDICT_TESTS)
test-verdicts-6.12: $(call built_with,clang-19,$(LOAD_TESTS) $(call verdict_tests,actions parser))
test-verdicts-6.1 test-verdicts-6.12:
	$(VM) $(@:test-verdicts-%=%) $^
test-guest-6.1: $(BUILD)/xdplimit
test-guest-6.12: $(BUILD)/clang-19/xdplimit
test-guest-6.1 test-guest-6.12: $(FLOOD)
	$(TOOLED_VM) $(@:test-guest-%=%) $(GUEST_TESTS)

# One target for each pair, such as test-clang-16-on-6.1 or test-clang-19-on-host.
define compiler_tests
.PHONY: test-$(1)-on-6.1 test-$(1)-on-6.12 test-$(1)-on-host
test-compilers: test-$(1)-on-6.1 test-$(1)-on-6.12 test-$(1)-on-host
test-$(1)-on-6.1 test-$(1)-on-6.12: test-$(1)-on-%: $(call built_with,$(1),$(LOAD_TESTS))
	VM_LABEL="$(1) on $$*" $$(VM) $$* $$^
test-$(1)-on-host: $(call built_with,$(1),$(LOAD_TESTS))
	scripts/run-labelled "$(1) on host" $$^
endef
$(foreach compiler,$(COMPILERS),$(eval $(call compiler_tests,$(compiler))))

.PHONY: test-oracle-bugs
test-oracle-bugs: $(ORACLE_PARTS)
	@$(PYTHON) tests/oracle/plant_bugs.py "$(CC) $(USER_FLAGS) $(CFLAGS)" \
		"$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -lcmocka"

.PHONY: test-small-guest
test-small-guest: $(BUILD)/xdplimit $(FLOOD)
	VM_MEMORY=256M $(TOOLED_VM) 6.1 tests/guest/small/test_small_guest.sh

soak: all $(BUILD)/tests/unit/origin/test_origin $(E2E_TOOLS) $(ORACLE) test-oracle-bugs test-small-guest test-long
	ORACLE_POLICIES=5000 $(ORACLE)
	ORIGIN_CLIENTS=10000000 $(BUILD)/tests/unit/origin/test_origin
	BUILD=$(BUILD) PYTHONPATH=tests/e2e $(PYTHON) tests/soak.py
	BUILD=$(BUILD) FAULT_SEEDS=10 FAULT_STEPS=100 $(PYTHON) -m pytest tests/e2e/service/test_faults.py
	BUILD=$(BUILD) WHY_SEEDS=300 $(PYTHON) -m pytest -s tests/e2e/replay/test_why.py -k random_floods
	BUILD=$(BUILD) WHY_REQUEST_SEEDS=100 DISTINCT_REQUESTS=10000000 $(PYTHON) -m pytest -s \
		tests/e2e/requests -k 'drawn or visitors or memory'
	BUILD=$(BUILD) CLUSTER_SEEDS=100 $(PYTHON) -m pytest tests/e2e/service/test_cluster_model.py
	BUILD=$(BUILD) HARM_SEEDS=200 HARM_JOBS=16 $(PYTHON) -m pytest tests/e2e/harm/test_seeded.py

bench: all nginx-module $(BENCHES) $(STOPWATCH) $(E2E_TOOLS)
	@for bench in $(BENCHES); do $$bench || exit; done
	@for bench in $(wildcard tests/bench/bench_*.py); do \
		BUILD=$(BUILD) PYTHONPATH=tests/e2e $(PYTHON) $$bench || exit; done

# A missed target fails it only after every table is printed.
drills: all nginx-module $(E2E_TOOLS)
	@missed=0; for drill in drills handshake_drill web_drills origin_drill adaptive_drill calm_drill; do \
		BUILD=$(BUILD) PYTHONPATH=tests/e2e $(PYTHON) tests/drills/$$drill.py || missed=1; \
	done; exit $$missed

include nginx/nginx.mk packaging/packaging.mk tests/systems.mk tests/fuzz/fuzz.mk

C_FILES := $(shell find bpf maps loader nginx packaging tests -name '*.[ch]') $(CXX_SOURCES)
TIDY := $(patsubst %,$(BUILD)/%.tidy,$(basename $(filter %.c %.cpp,$(C_FILES))))

$(BUILD)/%.bpf.tidy: %.bpf.c $(BUILD)/%.bpf.o .clang-tidy
	clang-tidy --quiet $< -- $(BPF_FLAGS) 2>/dev/null
	@touch $@

$(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy
	clang-tidy --quiet $< -- $(USER_FLAGS) 2>/dev/null
	@touch $@

$(BUILD)/%.tidy: %.cpp $(BUILD)/%.o .clang-tidy
	clang-tidy --quiet $< -- $(CXX_FLAGS) 2>/dev/null
	@touch $@

lint: $(TIDY)
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck -x .ci/run packaging/completion.bash $(shell grep -rlE '^\#!.*sh$$' \
		scripts examples debian/*inst debian/*rm packaging tests/guest tests/systemd \
		tests/debian-13)
	NODE_PATH=/usr/share/nodejs eslint --format unix $(call find,loader,*.js)
	luacheck --quiet --read-globals core redis KEYS ARGV struct -- $(call find,examples loader,*.lua)
	$(PYTHON) -m flake8 --max-line-length 100 tests examples/notify/xdplimit-chat \
		examples/notify/xdplimit-blackhole

format:
	clang-format -i $(C_FILES)

clean:
	$(RM) -r $(BUILD)

-include $(shell find $(BUILD) \( -name released -o -name debian \) -prune \
	-o -type f -name '*.d' -print 2>/dev/null)
