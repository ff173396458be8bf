# The tests on other systems than this one. Of these, CI runs only test-portable.
.PHONY: test-portable test-systemd test-debian-13 test-traefik test-resolvers test-drivers
.PHONY: arm64 test-arm64

test-kernels: test-portable
test-portable: $(PORTABLE)
	BUILD=$(BUILD) VM_LABEL=portable VM_FILES="$< tests/guest/lab.sh" \
		scripts/vm 6.12 tests/guest/test_portable.sh

test-systemd: deb released
	env -i PATH="$$PATH" make --silent --old-file=all -C $(RELEASED)/0.2.0 deb
	BUILD=$(BUILD) tests/systemd/run $(DEB_DIR)/xdplimit_$(VERSION)_*.deb \
		$(RELEASED)/0.2.0/build/xdplimit_*.deb

test-debian-13: dsc $(PORTABLE)
	BUILD=$(BUILD) tests/debian-13/run $(DEB_DIR)/xdplimit_$(VERSION).dsc $(PORTABLE)

# Debian has no Traefik, so this needs micromamba.
TRAEFIK := $(abspath $(BUILD))/traefik/bin/traefik
$(TRAEFIK):
	micromamba create --yes --quiet --prefix $(abspath $(BUILD))/traefik \
		--override-channels --channel conda-forge traefik=3.7

test-traefik: all $(E2E_TOOLS) $(TRAEFIK)
	BUILD=$(BUILD) TRAEFIK=$(TRAEFIK) $(PYTHON) -m pytest tests/e2e/gate/test_servers.py \
		tests/e2e/gate/test_servers_failure.py

# What Debian 12 is too old for: QEMU's igb, a musl that has TCP, and a c-ares that has cookies.
TRIXIE := $(abspath $(BUILD))/trixie
TRIXIE_LIB := $(TRIXIE)/root/usr/lib/x86_64-linux-gnu
MUSL_LIB := $(TRIXIE)/root/usr/lib/x86_64-linux-musl
IN_TRIXIE := $(TRIXIE_LIB)/ld-linux-x86-64.so.2 --library-path $(TRIXIE_LIB)
$(TRIXIE)/unpacked: scripts/unpack-debian
	SUITE=trixie scripts/unpack-debian $(@D) qemu-system-x86 musl-dev libcares2
	touch $@

$(TRIXIE)/musl_lookup: tests/e2e/resolvers/libc_lookup.c $(TRIXIE)/unpacked
	$(CC) -static -nostdinc -nostdlib -isystem $(TRIXIE)/root/usr/include/x86_64-linux-musl \
		$(MUSL_LIB)/crt1.o $< $(MUSL_LIB)/libc.a -lgcc -o $@

test-resolvers: all $(filter %_lookup,$(E2E_TOOLS)) $(TRIXIE)/musl_lookup
	BUILD=$(BUILD) IN_TRIXIE="$(IN_TRIXIE)" $(PYTHON) -m pytest tests/e2e/resolvers

# Each is a card and a kernel. vmxnet3 has had native XDP since Linux 6.6.
DRIVER_GUESTS := igb-6.1 igb-6.12 vmxnet3-6.12
DRIVER_TESTS := $(GUEST_TESTS) $(wildcard tests/guest/drivers/test_*.sh)
# A tunnel is the same on any card.
test-drivers-vmxnet3-6.12: DRIVER_TESTS := $(filter-out %/test_tunnels.sh,$(DRIVER_TESTS))
DRIVER_MODULES := igb vmxnet3 bridge macvlan ipip sit ip6_gre ip6_tunnel ip_vti wireguard ppp_async
TRIXIE_QEMU := $(IN_TRIXIE) $(TRIXIE)/root/usr/bin/qemu-system-x86_64 \
	-L $(TRIXIE)/root/usr/share/qemu -L $(TRIXIE)/root/usr/share/seabios

.PHONY: $(DRIVER_GUESTS:%=test-drivers-%)
test-drivers: $(DRIVER_GUESTS:%=test-drivers-%)
$(DRIVER_GUESTS:%=test-drivers-%): test-drivers-%: $(BUILD)/xdplimit $(FLOOD) $(TRIXIE)/unpacked
	VM_LABEL=$* VM_CARD=$(firstword $(subst -, ,$*)) VM_FLAVOUR=amd64 VM_QEMU="$(TRIXIE_QEMU)" \
	VM_MODULES="$(DRIVER_MODULES)" VM_TOOLS="$(GUEST_TOOLS) ethtool bridge wg pppd" \
		$(VM) $(lastword $(subst -, ,$*)) $(DRIVER_TESTS)

ARM64 := $(BUILD)/arm64
ARM64_ROOT := $(abspath $(ARM64))/debian/root
for_arm64 = $(patsubst $(BUILD)/%,$(ARM64)/%,$(1))
ARM64_VM = BUILD=$(BUILD) VM_SYSROOT=$(ARM64_ROOT) VM_ARM64_APT=$(ARM64)/debian/apt.conf \
	VM_LABEL=$(@:test-%=%) VM_TIMEOUT=3600 \
	VM_FILES="$(EXAMPLES) tests/guest/lab.sh $(wildcard $(XDP_OBJECTS:%=$(ARM64_ROOT)%))" \
	VM_TOOLS="$(call for_arm64,$(BUILD)/xdplimit $(FLOOD)) bash ip tc xdp-filter xdp-loader"

$(ARM64)/debian/unpacked: scripts/unpack-debian scripts/install-deps
	ARCH=arm64 scripts/unpack-debian $(@D) $$(scripts/install-deps --libraries) \
		libcmocka-dev libgcc-s1 busybox-static bash iproute2 xdp-tools
	touch $@

arm64: $(ARM64)/debian/unpacked
	PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) \
	PKG_CONFIG_LIBDIR=$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig \
	$(MAKE) BUILD=$(ARM64) SYSROOT=$(ARM64_ROOT) AR=aarch64-linux-gnu-ar \
		CC="aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT)" \
		$(call for_arm64,$(BUILD)/xdplimit $(FLOOD) $(UNIT_TESTS) $(VERDICT_TESTS))

.PHONY: test-arm64-verdicts test-arm64-guest test-arm64-16k
test-arm64: test-arm64-verdicts test-arm64-guest test-arm64-16k
test-arm64-verdicts: arm64
	$(ARM64_VM) scripts/vm 6.1 $(call for_arm64,$(call verdict_tests,races) \
		$(filter-out %/test_races,$(VERDICT_TESTS)))
test-arm64-guest: arm64
	$(ARM64_VM) scripts/vm 6.1 $(call for_arm64,$(UNIT_TESTS)) $(GUEST_TESTS)
# What maps memory, on a kernel whose pages are of 16 KiB.
test-arm64-16k: arm64
	$(ARM64_VM) VM_FLAVOUR=arm64-16k scripts/vm 6.12 tests/guest/test_hooks.sh \
		$(call for_arm64,$(call verdict_tests,examples groups dynset reload cluster races))
