/*
 * Sharing the hook through libxdp's dispatcher. libxdp can add a program or remove one, but not
 * both in one step. So for a moment the dispatcher calls two generations, and shared_state.active
 * says which of them acts: writing that is the commit point.
 */
#pragma once

#include "kernel/generation.h"

struct bpf_object;
struct bpf_program;

/* Loads @object, with @program as an extension that any dispatcher can take. */
int chain_load(struct bpf_object *object, struct bpf_program *program);

/* Whether the hook holds a dispatcher. Sets *program to our active one in it, or -1. */
bool chain_find(const struct iface *iface, int *program);

/* Adds @gen, with a dispatcher if there is none, in place of any other generation. */
int chain_put(struct iface *iface, enum mode mode, const struct generation *gen, struct error *err);

/* Leaves @gen active and our only program there, as an interrupted change may not have. */
int chain_settle(struct iface *iface, const struct generation *gen, struct error *err);

/* Removes all of our programs, of any layout, and no others. */
int chain_leave(struct iface *iface, struct error *err);

/* Unpins our programs from the interface's former dispatchers, which would keep their tables. */
void chain_sweep(const struct iface *iface);
