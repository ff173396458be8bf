/* xdplimit on one interface. The program on the hook leads to all of its state. */
#pragma once

#include "kernel/attach/iface.h"
#include "kernel/attach/pins.h"
#include "kernel/generation.h"

int require_root(struct error *err);

struct instance {
	struct iface iface;
	struct pins pins;
	struct generation *gen;	     /* what runs, or what ran until something else took it off */
	struct generation *fallback; /* what comes back unless @gen is confirmed, or NULL */
	bool attached;
};

/*
 * Both take the lock and repair the pins, and undo a change whose time to be confirmed is up. The
 * first fails unless xdplimit is attached. The second is for a caller that will attach, and may
 * leave inst->gen NULL. Close @inst whatever they return.
 */
int instance_open(const char *root, const char *ifname, struct instance *inst, struct error *err);
int instance_prepare(const char *root, const char *ifname, struct instance *inst,
		     struct error *err);
void instance_close(struct instance *inst);

/* Whether what runs, or last ran, shares the hook. */
bool instance_is_chained(const struct instance *inst);

/*
 * Puts @gen on the hook. On success the instance owns it, and the caller owns the old inst->gen.
 * MODE_AUTO keeps the mode in use, or prefers native, and says in @fell_back why that failed.
 */
int instance_swap(struct instance *inst, struct generation *gen, enum mode mode,
		  struct error *fell_back, struct error *err);

/* Makes the pins and the other hooks those of inst->gen. */
int instance_publish(const struct instance *inst, struct error *err);

/* Works on state of any layout, and on a vanished interface. Returns whether there was anything. */
int instance_remove(const char *root, const char *ifname, struct error *err);
