#include "kernel/attach/instance.h"

#include <errno.h>

#include "base/util.h"
#include "kernel/attach/hooks.h"
#include "kernel/attach/join.h"
#include "kernel/attach/xdp_hook.h"
#include "kernel/bpf_util.h"
#include "kernel/device/vlan_strip.h"
#include "kernel/tcp/conn_resync.h"
#include "kernel/tcp/flows.h"

#define OPEN_TRIES 8
#define UNHOOK_TRIES 4

int require_root(struct error *err)
{
	return geteuid() ? error_set(err, -EPERM, "this needs root; run it with sudo") : 0;
}

static int open_generation(const struct instance *inst, int program, struct generation **gen,
			   struct error *err)
{
	const char *name = inst->iface.name;
	struct error cause;
	int ret = generation_open(program, gen, &cause);

	if (ret == -EPROTO)
		return error_set(err, ret,
				 "%s: %s; use the newer xdplimit, or 'xdplimit detach %s'", name,
				 cause.text, name);
	return ret ? error_set(err, ret, "%s: %s", name, cause.text) : 0;
}

/* If the pin is lost, the undo's timer still keeps the program alive. */
static int open_fallback(struct instance *inst, struct error *err)
{
	int ret = 0, program;

	inst->pending = inst->gen->settings->deadline_ns;
	if (!inst->pending)
		return 0;
	program = pins_get(&inst->pins, PIN_PREVIOUS);
	if (program < 0)
		program = bpf_prog_get_fd_by_id(inst->gen->control->undo_id);
	if (program >= 0 && object_id(program) != inst->gen->id)
		ret = open_generation(inst, program, &inst->fallback, err);
	close_fd(&program);
	return ret;
}

/* What was taken off the hook, or lost its interface. What it had not confirmed does not return. */
static int open_pinned(struct instance *inst, struct error *err)
{
	const struct iface *iface = &inst->iface;
	int ret, program = pins_get(&inst->pins, PIN_PROGRAM);

	if (program < 0)
		return 0;
	inst->pinned_id = object_id(program);
	ret = open_generation(inst, program, &inst->gen, err) ?: open_fallback(inst, err);
	close(program);
	if (ret)
		return ret;
	if (inst->gen->manifest->netns_cookie != iface->netns_cookie)
		return error_set(err, -ESTALE,
				 "%s: the pins in %s are stale: they belong to an interface in "
				 "another namespace; 'xdplimit detach %s' removes them",
				 iface->name, inst->pins.directory, iface->name);
	if (inst->pending) {
		generation_close(inst->gen);
		inst->gen = inst->fallback;
		inst->fallback = NULL;
		inst->pending = false;
	}
	return 0;
}

static int read_state(struct instance *inst, struct error *err)
{
	int program, ret = xdp_hook_open(&inst->iface, &program, err);

	if (!ret && (program < 0 || pins_id(&inst->pins, PIN_PROGRAM) != object_id(program)))
		ret = open_pinned(inst, err);
	if (!ret && program >= 0) {
		generation_close(inst->gen);
		inst->gen = NULL;
		ret = open_generation(inst, program, &inst->gen, err) ?: open_fallback(inst, err);
		inst->attached = !ret;
	}
	if (!ret)
		joined_read(inst);
	close_fd(&program);
	return ret;
}

bool instance_is_current(const struct instance *inst)
{
	struct error ignored;
	struct iface now;

	if (iface_find(inst->iface.name, &now, &ignored) || now.ifindex != inst->iface.ifindex ||
	    now.program_id != inst->iface.program_id)
		return false;
	return inst->attached ? inst->pending == !!inst->gen->settings->deadline_ns
			      : inst->pinned_id == pins_id(&inst->pins, PIN_PROGRAM);
}

int instance_lock(struct instance *inst, unsigned int wait_ms, struct error *err)
{
	int ret = pins_make_root(&inst->pins, err);

	if (ret)
		return ret;
	ret = lock_take(&inst->lock, inst->pins.root, inst->iface.name,
			inst->gen ? inst->gen->identity : 0, wait_ms);
	if (ret == -EBUSY)
		return error_set(err, ret,
				 "%s: another xdplimit command holds its lock; try again, or end "
				 "that command if it is stopped",
				 inst->iface.name);
	return ret ? error_system(err, ret, "cannot lock %s", inst->pins.root) : 0;
}

int instance_lock_current(struct instance *inst, unsigned int wait_ms, struct error *err)
{
	int ret = instance_lock(inst, wait_ms, err);

	if (ret)
		return ret;
	if (instance_is_current(inst)) {
		joined_read(inst);
		return 0;
	}
	instance_unlock(inst);
	return error_set(err, -ERESTART, "%s: it keeps changing; try again", inst->iface.name);
}

void instance_unlock(struct instance *inst)
{
	lock_release(&inst->lock);
}

const struct iface *instance_iface(const struct instance *inst, int place)
{
	if (place == inst->joined.own_place)
		return &inst->iface;
	return inst->joined.states[place] ? &inst->joined.ifaces[place] : NULL;
}

bool instance_has_service(const struct instance *inst)
{
	for_each_joined(place, &inst->joined)
		if (pins_have_service(inst->pins.root, inst->joined.ifaces[place].name))
			return true;
	return pins_have_service(inst->pins.root, inst->iface.name);
}

/* @iface is NULL for one that is lost. */
static void repair_one(struct instance *inst, const struct pins *pins, const struct iface *iface)
{
	struct error cause = {};

	if (!pins_publish(pins, inst->gen, &cause)) {
		if (inst->fallback)
			pins_put(pins, PIN_PREVIOUS, inst->fallback->program);
		else
			pins_remove(pins, PIN_PREVIOUS);
	}
	if (iface)
		hooks_add(pins, iface, inst->gen, &inst->recount, &cause);
	else
		pins_prune_aux_progs(pins, NULL, NULL);
	if (iface && pins_have_root(pins))
		hooks_prune(pins, iface, inst->gen, inst->fallback);
	if (iface)
		vlan_strip_follow(iface, inst->gen->policy, &cause);
	if (cause.text[0])
		inst->unrepaired = cause;
}

void instance_repair(struct instance *inst)
{
	struct pins pins;

	inst->unrepaired = (struct error){};
	for_each_joined(place, &inst->joined) {
		enum join_state state = inst->joined.states[place];
		struct iface *iface = &inst->joined.ifaces[place];

		if (state == JOIN_ATTACHED)
			joined_put(iface, MODE_AUTO, inst->gen, &inst->unrepaired);
		if (!pins_locate(inst->pins.root, iface->name, &pins, &inst->unrepaired))
			repair_one(inst, &pins, state == JOIN_LOST ? NULL : iface);
	}
	repair_one(inst, &inst->pins, &inst->iface);
}

/* Each of the others gets back its mode, or leaves if it came with the change. */
static void revert_joined(struct instance *inst, const __u8 *modes)
{
	struct error ignored;

	for_each_joined(place, &inst->joined) {
		struct iface *iface = &inst->joined.ifaces[place];

		if (!inst->fallback || modes[place] == UNDO_JOINED) {
			joined_drop(inst->pins.root, iface);
			inst->joined.states[place] = JOIN_NONE;
		} else if (inst->joined.states[place] == JOIN_ATTACHED) {
			joined_put(iface, modes[place], inst->fallback, &ignored);
		}
	}
}

int instance_revert(struct instance *inst, enum mode mode, struct error *err)
{
	struct generation *gen = inst->gen, *fallback = inst->fallback;
	bool leaves = gen->control->undo_modes[inst->joined.own_place] == UNDO_JOINED;
	struct error ignored;
	int ret;

	mode = leaves ? MODE_AUTO : mode;
	gen->control->detached = !fallback;
	/* The policy matters more than its mode. */
	ret = xdp_hook_swap(&inst->iface, mode, gen, fallback, &ignored, err)
		      ? xdp_hook_swap(&inst->iface, MODE_AUTO, gen, fallback, &ignored, err)
		      : 0;
	if (ret) {
		gen->control->detached = false;
		return error_wrap(err, ret, "%s: cannot undo a change", inst->iface.name);
	}
	revert_joined(inst, gen->control->undo_modes);
	inst->gen = fallback;
	inst->fallback = NULL;
	inst->attached = fallback;
	inst->pending = false;
	if (fallback) {
		/* The trial counted closes out of its own tables only. */
		fallback->sync_state->missed_closes = inst->recount = true;
		instance_repair(inst);
	} else {
		hooks_remove(&inst->iface, gen->identity);
		ret = MIN(0, pins_remove_all(&inst->pins, err));
	}
	if (fallback && leaves) {
		joined_drop(inst->pins.root, &inst->iface);
		generation_close(fallback);
		*inst = (struct instance){ inst->iface, inst->pins, inst->lock };
	}
	generation_close(gen);
	return ret;
}

static bool is_overdue(const struct instance *inst)
{
	return inst->pending && inst->gen->settings->deadline_ns - 1 < time_ns(CLOCK_MONOTONIC);
}

/* With no root there is no lock, and no pin; but the other hooks may still be put right. */
static bool may_repair(const struct instance *inst, int lock_result)
{
	return !lock_result || (!pins_have_root(&inst->pins) && instance_is_current(inst));
}

void instance_try_repair(struct instance *inst)
{
	struct error ignored;

	if (may_repair(inst, instance_lock_current(inst, 0, &ignored)))
		instance_repair(inst);
	instance_unlock(inst);
}

/* A hook that looks empty may be between two modes, so that and an undo are worth a short wait. */
static int put_right(struct instance *inst, struct error *err)
{
	bool overdue = is_overdue(inst), repairs;
	int ret = instance_lock_current(inst, overdue || !inst->attached ? LOCK_BRIEF_MS : 0, err);

	if (ret == -ERESTART)
		return ret;
	repairs = inst->attached && may_repair(inst, ret);
	ret = repairs && inst->gen->chained ? chain_settle(&inst->iface, inst->gen, err) : 0;
	if (!ret && overdue) {
		ret = instance_revert(inst, inst->gen->control->undo_modes[inst->joined.own_place],
				      err);
	} else if (!ret && repairs) {
		joined_remove_former(inst, inst->gen->id);
		instance_repair(inst);
	}
	instance_unlock(inst);
	if (!ret && inst->attached && inst->recount) {
		flows_adopt(inst->gen);
		inst->recount = conn_resync_all(inst->gen, &inst->unrepaired);
	}
	return ret;
}

static bool needs_migration(const struct instance *inst)
{
	return inst->gen && generation_needs_migration(inst->gen);
}

static int open_once(const char *root, const char *ifname, unsigned int flags,
		     struct instance *inst, struct error *err)
{
	int ret = require_root(err);

	if (!ret)
		ret = iface_find(ifname, &inst->iface, err);
	if (!ret)
		ret = pins_locate(root, ifname, &inst->pins, err);
	if (!ret)
		ret = read_state(inst, err);
	/* A program or a map went away as it was read. */
	if (ret == -ENOENT)
		return -ERESTART;
	if (ret || flags & INSTANCE_UNTOUCHED || needs_migration(inst))
		return ret;
	return inst->attached || inst->pinned_id ? put_right(inst, err) : 0;
}

int instance_open_as(const char *root, const char *ifname, unsigned int flags,
		     struct instance *inst, struct error *err)
{
	int ret, tries = 0;

	*inst = (struct instance){ .lock.fd = -1 };
	while ((ret = open_once(root, ifname, flags, inst, err)) == -ERESTART &&
	       ++tries < OPEN_TRIES)
		instance_close(inst);
	if (ret == -ERESTART)
		return -EBUSY;
	if (!ret && needs_migration(inst) && !(flags & INSTANCE_TO_REPLACE))
		return error_set(
			err, -EPROTO,
			"%s: its program is of version %s; 'xdplimit attach %s' upgrades it, "
			"and keeps its state",
			ifname, inst->gen->version, ifname);
	if (ret || inst->attached || flags & INSTANCE_OPTIONAL)
		return ret;
	if (!inst->gen)
		return error_set(err, -ENOENT, "%s: xdplimit is not attached", ifname);
	return error_set(err, -ENOENT,
			 "%s: xdplimit is not attached: %s; 'xdplimit attach %s' puts it back",
			 ifname,
			 generation_find_iface(inst->gen, inst->iface.ifindex) >= 0
				 ? "it was taken off the hook"
				 : "the interface was recreated",
			 ifname);
}

int instance_open(const char *root, const char *ifname, struct instance *inst, struct error *err)
{
	return instance_open_as(root, ifname, 0, inst, err);
}

void instance_close(struct instance *inst)
{
	instance_unlock(inst);
	generation_close(inst->gen);
	generation_close(inst->fallback);
	*inst = (struct instance){ .iface = inst->iface, .pins = inst->pins, .lock.fd = -1 };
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

/* Makes inst->gen that of @program, or NULL if it cannot be read. */
static void take_up(struct instance *inst, int program)
{
	struct error ignored;

	generation_close(inst->gen);
	inst->gen = NULL;
	if (program >= 0)
		generation_open(program, &inst->gen, &ignored);
}

/* Removes everything that attach made, whatever has become of the rest. */
static int remove_all(struct instance *inst, struct iface *iface, struct error *err)
{
	int program = -1, ret = iface ? unhook(iface, &program, err) : 0;
	bool was_attached = program >= 0, has_root = pins_have_root(&inst->pins), last;

	if (!ret) {
		if (program < 0)
			program = pins_get(&inst->pins, PIN_PROGRAM);
		if (iface)
			chain_sweep(iface);
		take_up(inst, program);
		joined_read(inst);
		last = inst->gen && !joined_any(inst, JOIN_ATTACHED);
		/* This tells its service that it is on purpose. */
		if (last)
			inst->gen->control->detached = true;
		hooks_remove(iface, last ? inst->gen->identity : 0);
		if (has_root && was_attached)
			joined_remove_former(inst, object_id(program));
		ret = (has_root ? pins_remove_all(&inst->pins, err) : 0) ?: was_attached;
	}
	close_fd(&program);
	return ret;
}

int instance_remove(const char *root, const char *ifname, struct error *err)
{
	struct instance inst = { .lock.fd = -1 };
	int ret, program, found = require_root(err) ?: iface_find(ifname, &inst.iface, err);

	if (found && found != -ENODEV)
		return found;
	ret = pins_locate(root, ifname, &inst.pins, err);
	if (ret)
		return ret;
	program = pins_get(&inst.pins, PIN_PROGRAM);
	take_up(&inst, program);
	close_fd(&program);
	/* This is the way out of a lockout, so it goes ahead with the lock or without. */
	lock_take(&inst.lock, root, ifname, inst.gen ? inst.gen->identity : 0, LOCK_BRIEF_MS);
	ret = remove_all(&inst, found ? NULL : &inst.iface, err);
	instance_close(&inst);
	return ret ?: found;
}
