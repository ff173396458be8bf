/*
 * The sockops program, on the root cgroup. A link would end with its pin, and so with bpffs, and
 * leave counted connections that never close. So it is attached directly, and it names its owner.
 */
#pragma once

#include "kernel/generation.h"

/* Puts @gen's in place of any other of the same state. Returns whether it was not there yet. */
int sockops_add(const struct generation *gen, struct error *err);
/* Removes those of the state @identity, and any whose XDP program is gone. */
void sockops_remove(__u64 identity);

/* A descriptor for the cgroup, or a negative errno. */
int sockops_open_cgroup(struct error *err);

/* Fails if there is no cgroup to attach to, or if a listener lies outside it. Changes nothing. */
int sockops_check(struct error *err);
