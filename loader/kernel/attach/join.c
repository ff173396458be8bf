#include "kernel/attach/join.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/attach/hooks.h"
#include "kernel/attach/xdp_hook.h"
#include "kernel/bpf_util.h"
#include "kernel/device/mode.h"

/* A change that was killed halfway leaves two generations. One that has moved on alone has left. */
static bool is_shared(const struct instance *inst, __u32 program_id)
{
	const struct generation *gen = inst->gen;
	struct generation *other = NULL;
	struct error ignored;
	bool shared = program_id == gen->id;

	if (!shared && program_id && !generation_open_id(program_id, &other, &ignored))
		shared = other->identity == gen->identity &&
			 (!inst->attached ||
			  other->manifest->generation < gen->manifest->generation ||
			  generation_find_iface(other, inst->iface.ifindex) >= 0);
	generation_close(other);
	return shared;
}

static struct pins pins_of(const char *root, const struct iface *iface)
{
	struct error ignored;
	struct pins pins;

	pins_locate(root, iface->name, &pins, &ignored);
	return pins;
}

static enum join_state read_state(const struct instance *inst, const struct manifest_iface *was,
				  struct iface *iface)
{
	char name[IF_NAMESIZE];
	struct error ignored;
	struct pins pins;

	if (if_indextoname(was->ifindex, name) && !iface_find(name, iface, &ignored) &&
	    is_shared(inst, iface->program_id))
		return JOIN_ATTACHED;
	if (!iface_find(was->name, iface, &ignored) && is_shared(inst, iface->program_id))
		return JOIN_ATTACHED;
	pins = pins_of(inst->pins.root, iface);
	if (!is_shared(inst, pins_id(&pins, PIN_PROGRAM)))
		return JOIN_NONE;
	return iface->ifindex && iface->ifindex == was->ifindex ? JOIN_OFF : JOIN_LOST;
}

static int free_place(const struct joined *joined)
{
	for (int place = 0; place < MAX_IFACES; place++)
		if (place != joined->own_place && !joined->states[place])
			return place;
	return -1;
}

void joined_read(struct instance *inst)
{
	struct joined *joined = &inst->joined;
	const struct generation *gen = inst->gen;

	if (!gen)
		return;
	joined->own_place = generation_find_iface(gen, inst->iface.ifindex);
	for (int place = 0; place < MAX_IFACES; place++) {
		const struct manifest_iface *was = &gen->ifaces[place];
		enum join_state *state = &joined->states[place];

		if (*state == JOIN_JOINING)
			continue;
		*state = was->name[0] && place != joined->own_place
				 ? read_state(inst, was, &joined->ifaces[place])
				 : JOIN_NONE;
		if (*state && !strcmp(joined->ifaces[place].name, inst->iface.name)) {
			*state = JOIN_NONE;
			if (joined->own_place < 0)
				joined->own_place = place;
		}
	}
	if (joined->own_place < 0)
		joined->own_place = MAX(0, free_place(joined));
}

int joined_find(const struct instance *inst, const char *ifname)
{
	for_each_joined(place, &inst->joined)
		if (!strcmp(inst->joined.ifaces[place].name, ifname))
			return place;
	return -1;
}

const struct iface *joined_any(const struct instance *inst, enum join_state state)
{
	for_each_joined(place, &inst->joined)
		if (inst->joined.states[place] == state)
			return &inst->joined.ifaces[place];
	return NULL;
}

bool joined_are_none(const struct instance *inst)
{
	for_each_joined(place, &inst->joined)
		return false;
	return true;
}

int joined_add(struct instance *inst, const char *ifname, struct error *err)
{
	int place = joined_find(inst, ifname), ret;
	struct joined *joined = &inst->joined;
	struct iface iface;

	if (!strcmp(ifname, inst->iface.name) ||
	    (place >= 0 && joined->states[place] == JOIN_ATTACHED))
		return 0;
	ret = iface_find(ifname, &iface, err);
	if (ret && ret != -ENODEV)
		return ret;
	if (ret && place >= 0)
		return 0;
	if (iface.program_id)
		return error_set(
			err, -EEXIST,
			"%s: it has an XDP program of its own; take that off first, as with "
			"'xdplimit detach %s'",
			ifname, ifname);
	if (place < 0 && pins_have_service(inst->pins.root, ifname))
		return error_set(err, -EBUSY, "%s: another 'xdplimit run' serves it", ifname);
	if (place < 0)
		place = free_place(joined);
	if (place < 0)
		return error_set(err, -E2BIG, "%s: at most %d interfaces can be joined", ifname,
				 MAX_IFACES);
	joined->states[place] = JOIN_JOINING;
	joined->ifaces[place] = iface;
	return 0;
}

int joined_check(const struct instance *inst, const struct load_opts *opts, struct error *err)
{
	if (joined_are_none(inst))
		return 0;
	/* A dispatcher changes generations on all interfaces at once, and libxdp on one at a time.
	 */
	if (opts->chained)
		return error_set(err, -EINVAL, "%s: an interface that is chained cannot be joined",
				 inst->iface.name);
	for (int i = 0; i < opts->policy->limit_count; i++)
		if (opts->policy->limits[i].queue)
			return error_set(
				err, -EINVAL,
				"limit %s: a queue serves one interface, so it cannot be joined; "
				"remove the queue, or attach each interface by itself",
				opts->policy->limits[i].name);
	return 0;
}

int joined_put(struct iface *iface, enum mode mode, const struct generation *gen, struct error *err)
{
	struct generation old = {};
	struct error ignored;
	int ret;

	if (iface->program_id == gen->id)
		return 0;
	old.program = bpf_prog_get_fd_by_id(iface->program_id);
	ret = xdp_hook_swap(iface, mode, &old, gen, &ignored, err);
	close_fd(&old.program);
	return ret ? error_wrap(err, ret, "%s", iface->name) : 0;
}

/* Those that are joining come first, since they are the likeliest to refuse. */
int joined_swap(struct instance *inst, const struct generation *gen, enum mode mode,
		struct error *fell_back, struct error *err)
{
	for (int joining = 1; joining >= 0; joining--) {
		for_each_joined(place, &inst->joined) {
			struct iface *iface = &inst->joined.ifaces[place];
			struct pins pins = pins_of(inst->pins.root, iface);
			int ret;

			if (inst->joined.states[place] !=
				    (joining ? JOIN_JOINING : JOIN_ATTACHED) ||
			    !iface->ifindex)
				continue;
			ret = hooks_add(&pins, iface, gen, &inst->recount, err);
			if (!ret && !joining)
				ret = joined_put(iface, MODE_AUTO, gen, err);
			else if (!ret &&
				 xdp_hook_swap(iface,
					       mode_choose(iface, gen->policy, mode, fell_back),
					       NULL, gen, fell_back, err))
				ret = error_wrap(err, -EIO, "%s", iface->name);
			if (ret)
				return ret;
		}
	}
	return 0;
}

void joined_commit(struct instance *inst)
{
	struct joined *joined = &inst->joined;

	for_each_joined(place, joined)
		if (joined->states[place] == JOIN_JOINING)
			joined->states[place] =
				joined->ifaces[place].ifindex ? JOIN_ATTACHED : JOIN_LOST;
}

static void unhook(struct iface *iface)
{
	int program = iface->program_id ? bpf_prog_get_fd_by_id(iface->program_id) : -1;
	struct error ignored;

	if (program >= 0 && program_is_ours(program, (char[BPF_OBJ_NAME_LEN]){}))
		iface_swap(iface, iface->mode, program, -1, &ignored);
	close_fd(&program);
}

void joined_drop(const char *root, struct iface *iface)
{
	struct pins pins = pins_of(root, iface);
	struct error ignored;

	unhook(iface);
	hooks_remove(iface->ifindex ? iface : NULL, 0);
	pins_remove_all(&pins, &ignored);
}

void joined_abandon(struct instance *inst)
{
	for_each_joined(place, &inst->joined) {
		struct iface *iface = &inst->joined.ifaces[place];
		struct pins pins = pins_of(inst->pins.root, iface);

		if (inst->joined.states[place] != JOIN_JOINING)
			continue;
		if (pins_id(&pins, PIN_PROGRAM))
			unhook(iface);
		else
			joined_drop(inst->pins.root, iface);
		inst->joined.states[place] = JOIN_NONE;
	}
	joined_read(inst);
}

void joined_remove_former(const struct instance *inst, __u32 program_id)
{
	struct manifest_iface keep[MAX_IFACES] = {};

	memcpy(keep[inst->joined.own_place].name, inst->iface.name, IF_NAMESIZE);
	for_each_joined(place, &inst->joined)
		memcpy(keep[place].name, inst->joined.ifaces[place].name, IF_NAMESIZE);
	pins_remove_former(inst->pins.root, program_id, keep);
}
