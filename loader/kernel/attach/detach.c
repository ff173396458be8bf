/* Removing everything that attach made, whatever has become of the rest. */
#include <errno.h>

#include "base/util.h"
#include "kernel/attach/chain.h"
#include "kernel/attach/hooks.h"
#include "kernel/attach/instance.h"
#include "kernel/attach/xdp_hook.h"
#include "kernel/bpf_util.h"

#define UNHOOK_TRIES 4

/* Tells its service that this is on purpose. Returns the state's identity, if it can be read. */
static __u64 mark_detached(int program)
{
	struct generation *gen = NULL;
	struct error ignored;
	__u64 identity;

	if (program < 0 || generation_open(program, &gen, &ignored))
		return 0;
	gen->control->detached = true;
	identity = gen->identity;
	generation_close(gen);
	return identity;
}

/* Sets *program to what it took off, or -1. Without the lock, the hook may change meanwhile. */
static int unhook(struct iface *iface, int *program, struct error *err)
{
	int ret, tries = 0;

	do {
		close_fd(program);
		iface_query(iface);
		ret = xdp_hook_open(iface, program, err);
		if (ret == -EEXIST)
			return 0;
		if (*program >= 0)
			ret = object_id(*program) == iface->program_id
				      ? iface_swap(iface, iface->mode, *program, -1, err)
				      : chain_leave(iface, err);
	} while (ret && ++tries < UNHOOK_TRIES);
	return ret;
}

static int remove_all(const struct pins *pins, struct iface *iface, struct error *err)
{
	int program = -1, ret = iface ? unhook(iface, &program, err) : 0;
	bool was_attached = program >= 0, has_root = pins_have_root(pins);

	if (!ret) {
		if (program < 0)
			program = pins_get(pins, PIN_PROGRAM);
		if (iface)
			chain_sweep(iface);
		hooks_remove(iface, mark_detached(program));
		if (has_root && was_attached)
			pins_remove_former(pins, object_id(program));
		ret = (has_root ? pins_remove_all(pins, err) : 0) ?: was_attached;
	}
	close_fd(&program);
	return ret;
}

int instance_remove(const char *root, const char *ifname, struct error *err)
{
	struct lock lock = { .fd = -1 };
	struct iface iface;
	struct pins pins;
	int ret, found = require_root(err) ?: iface_find(ifname, &iface, err);

	if (found && found != -ENODEV)
		return found;
	ret = pins_locate(root, ifname, &pins, err);
	if (ret)
		return ret;
	/* This is the way out of a lockout, so it goes ahead with the lock or without. */
	lock_take(&lock, root, ifname, LOCK_BRIEF_MS);
	ret = remove_all(&pins, found ? NULL : &iface, err);
	lock_release(&lock);
	return ret ?: found;
}
