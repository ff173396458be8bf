/* Our two filters on an interface's clsact qdisc. */
#pragma once

#include "kernel/attach/iface.h"

enum tc_filter {
	TC_DIVERT, /* at ingress */
	TC_EGRESS,
};

/* Returns whether @program was not there yet, or a negative errno. */
int tc_filter_add(const struct iface *iface, enum tc_filter which, int program, struct error *err);

/* The qdisc stays: empty it does nothing, and others may have added filters to it. */
void tc_filter_remove(const struct iface *iface, enum tc_filter which);
