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
static int hook_open(const struct link *link, int *program, struct error *err)
{
	char name[BPF_OBJ_NAME_LEN];

	*program = link->program_id ? bpf_prog_get_fd_by_id(link->program_id) : -1;
	if (!link->program_id)
		return 0;
	if (*program < 0)
		return error_system(err, *program, "%s: cannot open its XDP program", link->name);
	if (program_is_ours(*program, name))
		return 0;
	close_fd(program);
	if (chain_find(link, program))
		return 0;
	return error_set(
		err, -EEXIST,
		"%s: another XDP program is attached (%s, id %u); stop what owns it, or run "
		"'ip link set %s xdp%s off'",
		link->name, name, link->program_id, link->name,
		link->mode == MODE_GENERIC ? "generic" : "");
}

static int open_generation(const struct instance *inst, int program, struct generation **gen,
			   struct error *err)
{
	const char *name = inst->link.name;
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
	const struct link *link = &inst->link;
	int program = pins_get(&inst->pins, PIN_PROGRAM);
	int ret = 0;

	if (program >= 0 && object_id(program) != attached_id)
		ret = open_generation(inst, program, gen, err);
	close_fd(&program);
	if (ret || !*gen)
		return ret;
	if ((*gen)->manifest->ifindex == link->ifindex &&
	    (*gen)->manifest->netns_cookie == link->netns_cookie)
		return 0;
	return error_set(err, -ESTALE,
			 "%s: the pins in %s are stale: they belong to an earlier %s, or to one in "
			 "another namespace; 'xdplimit detach %s' removes them",
			 link->name, inst->pins.directory, link->name, link->name);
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
static int swap(struct link *link, enum mode mode, const struct generation *old,
		const struct generation *new, struct error *err)
{
	if ((old && old->chained) || (new &&new->chained))
		return new ? chain_put(link, mode, new, err) : chain_leave(link, err);
	return link_swap(link, mode, old ? old->program : -1, new ? new->program : -1, err);
}

/* Undoes a change that was not confirmed in time. With nothing before it, that is a detach. */
static int revert(struct instance *inst, struct error *err)
{
	struct generation *fallback = inst->fallback;
	int ret = swap(&inst->link, inst->link.mode, inst->gen, fallback, err);

	if (ret)
		return error_wrap(err, ret, "%s: cannot undo an unconfirmed change",
				  inst->link.name);
	generation_close(inst->gen);
	inst->gen = fallback;
	inst->fallback = NULL;
	inst->attached = fallback;
	if (fallback)
		return 0;
	hooks_prune(&inst->pins, &inst->link, NULL, NULL);
	return MIN(0, pins_remove_all(&inst->pins, err));
}

int instance_publish(const struct instance *inst, struct error *err)
{
	int ret = pins_publish(&inst->pins, inst->gen, err)
			  ?: hooks_add(&inst->pins, &inst->link, inst->gen, err);

	hooks_prune(&inst->pins, &inst->link, inst->gen, inst->fallback);
	return ret;
}

static int open_attached(struct instance *inst, int program, struct error *err)
{
	int ret = open_generation(inst, program, &inst->gen, err) ?: open_fallback(inst, err);

	inst->attached = !ret;
	if (!ret && inst->gen->chained)
		ret = chain_settle(&inst->link, inst->gen, err);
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
	int ret = hook_open(&inst->link, &program, err)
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
	ret = require_root(err) ?: link_find(ifname, &inst->link, err);
	if (ret)
		return ret;
	if (attaching && !inst->link.ethernet)
		return error_set(err, -EINVAL,
				 "%s: its packets have no Ethernet header; attach to "
				 "the device underneath",
				 ifname);
	/* Make nothing on account of an interface that is not, and will not be, ours. */
	if (hook_open(&inst->link, &program, err) == -EEXIST)
		return -EEXIST;
	attaching |= program >= 0;
	close_fd(&program);

	ret = pins_lock(root, ifname, attaching, &inst->pins, err);
	if (ret)
		return ret == -ENOENT && !attaching ? 0 : ret;
	/* The hook may have changed while we waited. */
	return link_find(ifname, &inst->link, err) ?: open_state(inst, err);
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
	enum mode old_mode = inst->link.mode;
	struct error ignored;
	int ret = link_swap(&inst->link, old_mode, inst->gen->program, -1, err);

	if (ret)
		return ret;
	ret = link_swap(&inst->link, mode, -1, program, err);
	if (ret)
		link_swap(&inst->link, old_mode, -1, inst->gen->program, &ignored);
	return ret;
}

static int hook(struct instance *inst, const struct generation *gen, enum mode mode,
		struct error *fell_back, struct error *err)
{
	struct link *link = &inst->link;

	if (link->program_id && (mode == MODE_AUTO || mode == link->mode))
		return swap(link, link->mode, inst->attached ? inst->gen : NULL, gen, err);
	if (inst->attached)
		return change_mode(inst, mode, gen->program, err);
	if (mode != MODE_AUTO)
		return swap(link, mode, NULL, gen, err);
	if (!swap(link, MODE_NATIVE, NULL, gen, fell_back))
		return 0;
	return swap(link, MODE_GENERIC, NULL, gen, err);
}

int instance_swap(struct instance *inst, struct generation *gen, enum mode mode,
		  struct error *fell_back, struct error *err)
{
	int ret = hook(inst, gen, mode, fell_back, err);

	if (ret)
		return error_wrap(err, ret, "%s", inst->link.name);
	inst->gen = gen;
	inst->attached = true;
	return 0;
}

int instance_remove(const char *root, const char *ifname, struct error *err)
{
	struct pins pins = { .lock = -1 };
	int ret, found, removed = false, program = -1;
	struct link link;

	ret = require_root(err) ?: link_find(ifname, &link, err);
	if (ret && ret != -ENODEV)
		return ret;
	ret = pins_lock(root, ifname, false, &pins, err);
	if (ret && ret != -ENOENT)
		goto out;

	found = link_find(ifname, &link, err);
	ret = found ? 0 : hook_open(&link, &program, err);
	if (program >= 0)
		ret = object_id(program) == link.program_id
			      ? link_swap(&link, link.mode, program, -1, err)
			      : chain_leave(&link, err);
	if (ret && ret != -EEXIST)
		goto out;
	if (!found)
		chain_sweep(&link);

	if (pins.lock >= 0)
		hooks_prune(&pins, found ? NULL : &link, NULL, NULL);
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
