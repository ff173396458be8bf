SBINDIR ?= $(PREFIX)/sbin
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSCONFDIR ?= /etc
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/xdplimit

# These keep their places relative to each other, so that the manual's links hold.
DOCUMENTS := README.md $(shell find docs examples -type f) \
	packaging/grafana-dashboard.json packaging/prometheus-alerts.yml

BINARY := $(DESTDIR)$(SBINDIR)/xdplimit
UNIT := $(DESTDIR)$(UNITDIR)/xdplimit@.service
LOGROTATE := $(DESTDIR)$(SYSCONFDIR)/logrotate.d/xdplimit
MAN8 := $(DESTDIR)$(MANDIR)/man8/xdplimit.8
MAN5 := $(DESTDIR)$(MANDIR)/man5/xdplimit.yaml.5
COMPLETION := $(DESTDIR)$(DATADIR)/bash-completion/completions/xdplimit

all: $(BUILD)/xdplimit.8.in $(BUILD)/xdplimit.yaml.5.in

$(BUILD)/xdplimit.8.in: packaging/man/xdplimit.8.scd
	@mkdir -p $(@D)
	scdoc <$< >$@

$(BUILD)/xdplimit.yaml.5.in: packaging/man/xdplimit.yaml.5.sed docs/reference/policy.md
	@mkdir -p $(@D)
	sed -E -f $^ >$(@:.in=.md)
	go-md2man -in $(@:.in=.md) -out $@

fill_in = install -D -m 644 $(1).in "$(2)" && sed -i -e 's|@SBINDIR@|$(SBINDIR)|g' \
	-e 's|@DOCDIR@|$(DOCDIR)|g' -e 's|@VERSION@|$(VERSION)|g' "$(2)"

.PHONY: install uninstall dsc deb portable

install: all
	install -D $(BUILD)/xdplimit "$(BINARY)"
	$(call fill_in,packaging/xdplimit@.service,$(UNIT))
	$(call fill_in,packaging/logrotate,$(LOGROTATE))
	$(call fill_in,$(BUILD)/xdplimit.8,$(MAN8))
	$(call fill_in,$(BUILD)/xdplimit.yaml.5,$(MAN5))
	install -D -m 644 packaging/completion.bash "$(COMPLETION)"
	@for file in $(DOCUMENTS); do \
		install -D -m 644 $$file "$(DESTDIR)$(DOCDIR)/$$file" || exit; done
	install -m 644 LICENSE "$(DESTDIR)$(DOCDIR)/copyright"

uninstall:
	$(RM) "$(BINARY)" "$(UNIT)" "$(LOGROTATE)" "$(MAN8)" "$(MAN5)" "$(COMPLETION)"
	@for file in $(DOCUMENTS) copyright; do $(RM) "$(DESTDIR)$(DOCDIR)/$$file" || exit; done
	[ ! -d "$(DESTDIR)$(DOCDIR)" ] || find "$(DESTDIR)$(DOCDIR)" -type d -empty -delete

# The package is built from its source package, out of reach of this make's settings. To save
# time, DEB_PREBUILT names a build folder whose binary, module and man pages it takes as they are.
DEB_DIR ?= $(BUILD)
DEB_TREE = $(DEB_DIR)/debian/xdplimit-$(VERSION)
SOURCE_FILES := .clang-format .clang-tidy .eslintrc.json LICENSE Makefile README.md pytest.ini \
	bpf debian docs examples loader maps nginx packaging scripts tests

dsc:
	$(RM) -r "$(DEB_TREE)"
	mkdir -p "$(DEB_TREE)"
	cp -R $(SOURCE_FILES) "$(DEB_TREE)"
	cd "$(DEB_TREE)/.." && dpkg-source --build xdplimit-$(VERSION)
	mv "$(DEB_TREE)"/../xdplimit_* "$(DEB_DIR)"

deb: dsc
	cd "$(DEB_TREE)" && env -u MAKEFLAGS -u MAKELEVEL -u CFLAGS -u LDFLAGS \
		DEB_PREBUILT="$(if $(DEB_PREBUILT),$$(cd "$(CURDIR)" && realpath "$(DEB_PREBUILT)"))" \
		dpkg-buildpackage --build=binary --no-sign
	mv "$(DEB_TREE)"/../*.deb "$(DEB_DIR)"
	$(RM) -r "$(DEB_TREE)" "$(DEB_TREE)"/../xdplimit_*

PORTABLE := $(BUILD)/xdplimit-portable.tar.gz
LAUNCHER := $(BUILD)/packaging/portable/launcher

$(LAUNCHER): %: %.o
	$(CC) $(CFLAGS) $(LDFLAGS) -static $< -o $@

portable: $(PORTABLE)
$(PORTABLE): packaging/portable/pack $(LAUNCHER) $(BUILD)/xdplimit LICENSE $(DOCUMENTS)
	$< $@ xdplimit-$(VERSION) $(filter-out $<,$^)

# For the tests of examples/crowdsec. Unpacked and never installed, since the packages' scripts
# would register this machine with CrowdSec's central API.
CROWDSEC := $(BUILD)/crowdsec

.PHONY: crowdsec
crowdsec: $(CROWDSEC)/unpacked
$(CROWDSEC)/unpacked:
	$(RM) -r $(CROWDSEC)
	mkdir -p $(CROWDSEC)
	cd $(CROWDSEC) && download="apt-get -qq -o APT::Sandbox::User=root download" && \
		set -- crowdsec crowdsec-custom-bouncer && \
		{ $$download "$$@" || { apt-get -qq update && $$download "$$@"; }; } && \
		for deb in *.deb; do dpkg -x $$deb . && $(RM) $$deb || exit; done
	touch $@
