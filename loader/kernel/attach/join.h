/*
 * One program on several interfaces. Each has a directory of pins, and any of them leads to the
 * rest, which the manifest names. One of those is joined for as long as its hook or its pins hold
 * a program of the same state: so a detach needs no new program.
 */
#pragma once

#include "kernel/attach/instance.h"

/* Sets inst->joined, and keeps those that are about to join. */
void joined_read(struct instance *inst);

/* The place of that interface, or -1. */
int joined_find(const struct instance *inst, const char *ifname);
/* One that has this state, or NULL. */
const struct iface *joined_any(const struct instance *inst, enum join_state state);
bool joined_are_none(const struct instance *inst);

/* Has the next change attach @ifname too. If there is none such, that is left to the service. */
int joined_add(struct instance *inst, const char *ifname, struct error *err);
/* Refuses what only one interface can have. */
int joined_check(const struct instance *inst, const struct load_opts *opts, struct error *err);

/* The rest need the lock. */

/* Puts @gen on those that are attached, and in @mode on those that are joining. */
int joined_swap(struct instance *inst, const struct generation *gen, enum mode mode,
		struct error *fell_back, struct error *err);
/* After that: those that were joining have joined, or else are left as they were. */
void joined_commit(struct instance *inst);
void joined_abandon(struct instance *inst);

/* Puts @gen in place of whatever an attached one runs. MODE_AUTO keeps its mode. */
int joined_put(struct iface *iface, enum mode mode, const struct generation *gen,
	       struct error *err);
/* Takes everything off one interface, but for what they all share. */
void joined_drop(const char *root, struct iface *iface);
/* Removes the directories that they had before they were renamed. */
void joined_remove_former(const struct instance *inst, __u32 program_id);
