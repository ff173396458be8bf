/* See maps/flood/request_report.h. Neither needs the lock. */
#pragma once

#include "kernel/generation.h"

/* A service that sees requests does this each second. */
void request_report_publish(const struct generation *gen, const void *bytes, size_t size);
/* Returns false if none has of late. */
bool request_report_read(const struct generation *gen, void *bytes, size_t size);
