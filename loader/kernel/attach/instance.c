#include "kernel/attach/instance.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/attach/chain.h"
#include "kernel/attach/hooks.h"
#include "kernel/bpf_util.h"

int require_root(struct error *err)
{
	return geteuid() ? error_set(err, -EPERM, "this needs root; run it with sudo") : 0;
}

/* Sets *program to ours, on the hook or in its dispatcher, or -1. Any other holder is -EEXIST. */
static int hook_open(const struct iface *iface, int *program, struct error *err)
{
	char name[BPF_OBJ_NAME_LEN];

	*program = iface->program_id ? bpf_prog_get_fd_by_id(iface->program_id) : -1;
	if (!iface->program_id)
		return 0;
	if (*program < 0)
		return error_system(err, *program, "%s: cannot open its XDP program", iface->name);
	if (program_is_ours(*program, name))
		return 0;
	close_fd(program);
	if (chain_find(iface, program))
		return 0;
	return error_set(
		err, -EEXIST,
		"%s: another XDP program is attached (%s, id %u); stop what owns it, or run "
		"'ip link set %s xdp%s off'",
		iface->name, name, iface->program_id, iface->name,
		iface->mode == MODE_GENERIC ? "generic" : "");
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

/* Sets *gen to the pinned generation, if there is one and it is not the attached one. */
static int open_pinned(const struct instance *inst, __u32 attached_id, struct generation **gen,
		       struct error *err)
{
	const struct iface *iface = &inst->iface;
	int program = pins_get(&inst->pins, PIN_PROGRAM);
	int ret = 0;

	if (program >= 0 && object_id(program) != attached_id)
		ret = open_generation(inst, program, gen, err);
	close_fd(&program);
	if (ret || !*gen)
		return ret;
	if ((*gen)->manifest->ifindex == iface->ifindex &&
	    (*gen)->manifest->netns_cookie == iface->netns_cookie)
		return 0;
	return error_set(err, -ESTALE,
			 "%s: the pins in %s are stale: they belong to an earlier %s, or to one in "
			 "another namespace; 'xdplimit detach %s' removes them",
			 iface->name, inst->pins.directory, iface->name, iface->name);
}

static int open_fallback(struct instance *inst, struct error *err)
{
	int ret = 0, program = pins_get(&inst->pins, PIN_PREVIOUS);

	if (program >= 0 && inst->gen->settings->deadline_ns && object_id(program) != inst->gen->id)
		ret = open_generation(inst, program, &inst->fallback, err);
	close_fd(&program);
	return ret;
}

/* Either may be NULL. */
static int swap(struct iface *iface, enum mode mode, const struct generation *old,
		const struct generation *new, struct error *err)
{
	if ((old && old->chained) || (new &&new->chained))
		return new ? chain_put(iface, mode, new, err) : chain_leave(iface, err);
	return iface_swap(iface, mode, old ? old->program : -1, new ? new->program : -1, err);
}

/* Undoes a change that was not confirmed in time. With nothing before it, that is a detach. */
static int revert(struct instance *inst, struct error *err)
{
	struct generation *fallback = inst->fallback;
	int ret = swap(&inst->iface, inst->iface.mode, inst->gen, fallback, err);

	if (ret)
		return error_wrap(err, ret, "%s: cannot undo an unconfirmed change",
				  inst->iface.name);
	generation_close(inst->gen);
	inst->gen = fallback;
	inst->fallback = NULL;
	inst->attached = fallback;
	if (fallback)
		return 0;
	hooks_prune(&inst->pins, &inst->iface, NULL, NULL);
	return MIN(0, pins_remove_all(&inst->pins, err));
}

int instance_publish(const struct instance *inst, struct error *err)
{
	int ret = pins_publish(&inst->pins, inst->gen, err)
			  ?: hooks_add(&inst->pins, &inst->iface, inst->gen, err);

	hooks_prune(&inst->pins, &inst->iface, inst->gen, inst->fallback);
	return ret;
}

static int open_attached(struct instance *inst, int program, struct error *err)
{
	int ret = open_generation(inst, program, &inst->gen, err) ?: open_fallback(inst, err);

	inst->attached = !ret;
	if (!ret && inst->gen->chained)
		ret = chain_settle(&inst->iface, inst->gen, err);
	if (!ret && inst->gen->settings->deadline_ns &&
	    inst->gen->settings->deadline_ns <= time_ns(CLOCK_MONOTONIC))
		ret = revert(inst, err);
	if (ret || !inst->attached)
		return ret;
	if (!inst->fallback)
		pins_remove(&inst->pins, PIN_PREVIOUS);
	pins_remove_former(&inst->pins, inst->gen->id);
	return instance_publish(inst, err);
}

static int open_state(struct instance *inst, struct error *err)
{
	int program;
	int ret = hook_open(&inst->iface, &program, err)
			  ?: open_pinned(inst, object_id(program), &inst->gen, err);

	if (!ret && program >= 0) {
		generation_close(inst->gen);
		inst->gen = NULL;
		ret = open_attached(inst, program, err);
	}
	close_fd(&program);
	return ret;
}

static int open_any(const char *root, const char *ifname, bool attaching, struct instance *inst,
		    struct error *err)
{
	int ret, program = -1;

	*inst = (struct instance){ .pins.lock = -1 };
	ret = require_root(err) ?: iface_find(ifname, &inst->iface, err);
	if (ret)
		return ret;
	if (attaching && !inst->iface.ethernet)
		return error_set(err, -EINVAL,
				 "%s: its packets have no Ethernet header; attach to "
				 "the device underneath",
				 ifname);
	/* Make nothing on account of an interface that is not, and will not be, ours. */
	if (hook_open(&inst->iface, &program, err) == -EEXIST)
		return -EEXIST;
	attaching |= program >= 0;
	close_fd(&program);

	ret = pins_lock(root, ifname, attaching, &inst->pins, err);
	if (ret)
		return ret == -ENOENT && !attaching ? 0 : ret;
	/* The hook may have changed while we waited. */
	return iface_find(ifname, &inst->iface, err) ?: open_state(inst, err);
}

int instance_prepare(const char *root, const char *ifname, struct instance *inst, struct error *err)
{
	return open_any(root, ifname, true, inst, err);
}

int instance_open(const char *root, const char *ifname, struct instance *inst, struct error *err)
{
	int ret = open_any(root, ifname, false, inst, err);

	if (ret || inst->attached)
		return ret;
	if (inst->gen)
		return error_set(err, -ENOENT,
				 "%s: xdplimit is not attached: it was taken off the hook; "
				 "'xdplimit attach %s' puts it back",
				 ifname, ifname);
	return error_set(err, -ENOENT, "%s: xdplimit is not attached", ifname);
}

void instance_close(struct instance *inst)
{
	pins_unlock(&inst->pins);
	generation_close(inst->gen);
	generation_close(inst->fallback);
	inst->gen = inst->fallback = NULL;
}

bool instance_is_chained(const struct instance *inst)
{
	return inst->gen && inst->gen->chained;
}

/* The kernel holds no program in both modes at once, so this swap alone has a gap. */
static int change_mode(struct instance *inst, enum mode mode, int program, struct error *err)
{
	enum mode old_mode = inst->iface.mode;
	struct error ignored;
	int ret = iface_swap(&inst->iface, old_mode, inst->gen->program, -1, err);

	if (ret)
		return ret;
	ret = iface_swap(&inst->iface, mode, -1, program, err);
	if (ret)
		iface_swap(&inst->iface, old_mode, -1, inst->gen->program, &ignored);
	return ret;
}

static int hook(struct instance *inst, const struct generation *gen, enum mode mode,
		struct error *fell_back, struct error *err)
{
	struct iface *iface = &inst->iface;

	if (iface->program_id && (mode == MODE_AUTO || mode == iface->mode))
		return swap(iface, iface->mode, inst->attached ? inst->gen : NULL, gen, err);
	if (inst->attached)
		return change_mode(inst, mode, gen->program, err);
	if (mode != MODE_AUTO)
		return swap(iface, mode, NULL, gen, err);
	if (!swap(iface, MODE_NATIVE, NULL, gen, fell_back))
		return 0;
	return swap(iface, MODE_GENERIC, NULL, gen, err);
}

int instance_swap(struct instance *inst, struct generation *gen, enum mode mode,
		  struct error *fell_back, struct error *err)
{
	int ret = hook(inst, gen, mode, fell_back, err);

	if (ret)
		return error_wrap(err, ret, "%s", inst->iface.name);
	inst->gen = gen;
	inst->attached = true;
	return 0;
}

int instance_remove(const char *root, const char *ifname, struct error *err)
{
	struct pins pins = { .lock = -1 };
	int ret, found, removed = false, program = -1;
	struct iface iface;

	ret = require_root(err) ?: iface_find(ifname, &iface, err);
	if (ret && ret != -ENODEV)
		return ret;
	ret = pins_lock(root, ifname, false, &pins, err);
	if (ret && ret != -ENOENT)
		goto out;

	found = iface_find(ifname, &iface, err);
	ret = found ? 0 : hook_open(&iface, &program, err);
	if (program >= 0)
		ret = object_id(program) == iface.program_id
			      ? iface_swap(&iface, iface.mode, program, -1, err)
			      : chain_leave(&iface, err);
	if (ret && ret != -EEXIST)
		goto out;
	if (!found)
		chain_sweep(&iface);

	if (pins.lock >= 0)
		hooks_prune(&pins, found ? NULL : &iface, NULL, NULL);
	if (pins.lock >= 0 && program >= 0)
		pins_remove_former(&pins, object_id(program));
	if (pins.lock >= 0)
		removed = pins_remove_all(&pins, err);
	ret = removed ?: (program >= 0 ? true : found);
out:
	close_fd(&program);
	pins_unlock(&pins);
	return ret;
}
