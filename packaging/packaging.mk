SBINDIR ?= $(PREFIX)/sbin
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSCONFDIR ?= /etc
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/xdplimit
DEB_MAINTAINER ?= The xdplimit authors

# These keep their places relative to each other, so that the manual's links hold.
DOCUMENTS := README.md $(shell find docs examples -type f) \
	packaging/grafana-dashboard.json packaging/prometheus-alerts.yml

BINARY := $(DESTDIR)$(SBINDIR)/xdplimit
UNIT := $(DESTDIR)$(UNITDIR)/xdplimit@.service
LOGROTATE := $(DESTDIR)$(SYSCONFDIR)/logrotate.d/xdplimit
MAN8 := $(DESTDIR)$(MANDIR)/man8/xdplimit.8
MAN5 := $(DESTDIR)$(MANDIR)/man5/xdplimit.yaml.5
COMPLETION := $(DESTDIR)$(DATADIR)/bash-completion/completions/xdplimit

# The tables that read a policy also describe it.
$(BUILD)/packaging/man/print_keys: %: %.o $(BUILD)/libxdplimit.a
	$(link)

all: $(BUILD)/xdplimit.yaml.5.in
$(BUILD)/xdplimit.yaml.5.in: packaging/man/xdplimit.yaml.5.in $(BUILD)/packaging/man/print_keys
	$(word 2,$^) >$@.keys
	sed -e '/@KEYS@/r $@.keys' -e '/@KEYS@/d' $< >$@

fill_in = install -D -m 644 $(1).in "$(2)" && sed -i -e 's|@SBINDIR@|$(SBINDIR)|g' \
	-e 's|@DOCDIR@|$(DOCDIR)|g' -e 's|@VERSION@|$(VERSION)|g' "$(2)"

.PHONY: install uninstall deb

install: all
	install -D $(BUILD)/xdplimit "$(BINARY)"
	$(call fill_in,packaging/xdplimit@.service,$(UNIT))
	$(call fill_in,packaging/logrotate,$(LOGROTATE))
	$(call fill_in,packaging/man/xdplimit.8,$(MAN8))
	$(call fill_in,$(BUILD)/xdplimit.yaml.5,$(MAN5))
	install -D -m 644 packaging/completion.bash "$(COMPLETION)"
	@for file in $(DOCUMENTS); do \
		install -D -m 644 $$file "$(DESTDIR)$(DOCDIR)/$$file" || exit; done
	install -m 644 LICENSE "$(DESTDIR)$(DOCDIR)/copyright"

uninstall:
	$(RM) "$(BINARY)" "$(UNIT)" "$(LOGROTATE)" "$(MAN8)" "$(MAN5)" "$(COMPLETION)"
	@for file in $(DOCUMENTS) copyright; do $(RM) "$(DESTDIR)$(DOCDIR)/$$file" || exit; done
	[ ! -d "$(DESTDIR)$(DOCDIR)" ] || find "$(DESTDIR)$(DOCDIR)" -type d -empty -delete

DEB_DIR ?= $(BUILD)
DEB_WORK = $(abspath $(DEB_DIR))/deb

deb: all
	$(RM) -r "$(DEB_WORK)"
	$(MAKE) --old-file=all install PREFIX=/usr DESTDIR="$(DEB_WORK)/debian/xdplimit"
	packaging/debian/build "$(DEB_WORK)" "$(VERSION)" "$(DEB_MAINTAINER)"
	$(RM) -r "$(DEB_WORK)"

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
