/* Our program on an interface's XDP hook, whether alone or in a dispatcher. */
#pragma once

#include "kernel/generation.h"

struct bpf_object;
struct bpf_program;

/* Sets *program to ours, or -1. Any other holder of the hook is -EEXIST. */
int xdp_hook_open(const struct iface *iface, int *program, struct error *err);

/*
 * Puts @new in place of @old. Either may be NULL. MODE_AUTO keeps the mode in use, or prefers
 * native, and says in @fell_back why that failed.
 */
int xdp_hook_swap(struct iface *iface, enum mode mode, const struct generation *old,
		  const struct generation *new, struct error *fell_back, struct error *err);

/* Loads @object, with @program as an extension that any dispatcher can take. */
int chain_load(struct bpf_object *object, struct bpf_program *program);

/* Leaves @gen active and our only program there, as an interrupted change may not have. */
int chain_settle(struct iface *iface, const struct generation *gen, struct error *err);

/* Removes all of our programs, of any layout, and no others. */
int chain_leave(struct iface *iface, struct error *err);

/* Unpins our programs from the interface's former dispatchers, which would keep their tables. */
void chain_sweep(const struct iface *iface);
