#pragma once

/* Tells the service manager, if there is one that listens. */
void notify_systemd(const char *format, ...) __attribute__((format(printf, 1, 2)));
