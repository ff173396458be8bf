/* Our program on an interface's XDP hook, whether alone or in a dispatcher. */
#pragma once

#include "kernel/generation.h"

/* Sets *program to ours, or -1. Any other holder of the hook is -EEXIST. */
int xdp_hook_open(const struct iface *iface, int *program, struct error *err);

/*
 * Puts @new in place of @old. Either may be NULL. MODE_AUTO keeps the mode in use, or prefers
 * native, and says in @fell_back why that failed.
 */
int xdp_hook_swap(struct iface *iface, enum mode mode, const struct generation *old,
		  const struct generation *new, struct error *fell_back, struct error *err);
