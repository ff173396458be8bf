.PHONY: install uninstall

install: all
	install -D $(BUILD)/xdplimit $(DESTDIR)$(PREFIX)/sbin/xdplimit

uninstall:
	$(RM) $(DESTDIR)$(PREFIX)/sbin/xdplimit
