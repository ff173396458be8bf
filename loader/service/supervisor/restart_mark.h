/*
 * Tells an automatic restart from a start that somebody asked for: a file in systemd's
 * RuntimeDirectory=, which only a service that died leaves behind.
 */
#pragma once

#include "kernel/attach/iface.h"

void restart_mark_set(const struct iface *iface);
void restart_mark_clear(void);

/* Whether the last service died on this very interface, and the limiter has been taken off since.
 */
bool restart_would_undo_detach(const char *ifname);
