#include "kernel/attach/change.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/attach/driver.h"
#include "kernel/attach/hooks.h"
#include "kernel/attach/join.h"
#include "kernel/attach/undo.h"
#include "kernel/attach/xdp_hook.h"
#include "kernel/device/mode.h"
#include "kernel/device/vlan_strip.h"
#include "kernel/dynset/dynset.h"
#include "kernel/host/survey.h"
#include "kernel/state/static_lists.h"
#include "kernel/tcp/conn_resync.h"
#include "kernel/tcp/flows.h"

/* The operator has chosen what runs, so no earlier trial matters any more. */
static void note_attended(const struct generation *gen)
{
	memset(gen->control->unconfirmed, 0, DIGEST_BYTES);
	gen->control->attended++;
}

/* An operator who attaches wants answers to arrive, whatever was done to the cards before. */
static void insist_on_offloads(const struct instance *inst)
{
	for (int place = 0; place < MAX_IFACES; place++)
		if (instance_iface(inst, place))
			vlan_strip_insist(instance_iface(inst, place)->ifindex);
}

/* Lets go of what only an undo would have needed. */
static void settle(struct instance *inst)
{
	struct error ignored;

	dynset_tidy(inst->gen, &ignored);
	generation_close(inst->fallback);
	inst->fallback = NULL;
	inst->pending = false;
}

static void restore_hooks(struct instance *inst, const struct generation *failed)
{
	struct error ignored;

	joined_abandon(inst);
	if (inst->gen) {
		instance_repair(inst);
	} else {
		hooks_remove(&inst->iface, failed->identity);
		pins_remove_all(&inst->pins, &ignored);
	}
}

/* Whatever may be needed to undo the change is in place before it is made. */
static int swap_in(struct instance *inst, const struct load_opts *opts, struct change *change,
		   const struct generation *gen, struct error *err)
{
	int ret = generation_start(opts, gen, err);
	__u8 modes[MAX_IFACES];

	memcpy(modes, gen->control->undo_modes, sizeof(modes));
	undo_note_modes(inst, gen);
	if (!ret && change->confirm_ms)
		gen->settings->deadline_ns =
			time_ns(CLOCK_MONOTONIC) + change->confirm_ms * NS_PER_MS;
	if (!ret && opts->deadline_ns)
		ret = undo_prepare(inst, gen, err);
	ret = ret ?: hooks_add(&inst->pins, &inst->iface, gen, &inst->recount, err)
		  ?: joined_swap(inst, gen, change->join_mode, &change->fell_back, err);
	if (!ret) {
		ret = xdp_hook_swap(&inst->iface, change->mode, inst->attached ? inst->gen : NULL,
				    gen, &change->fell_back, err);
		if (ret)
			error_wrap(err, ret, "%s", inst->iface.name);
	}
	if (ret) {
		memcpy(gen->control->undo_modes, modes, sizeof(modes));
		restore_hooks(inst, gen);
	}
	return ret;
}

/* On success it takes *gen, and *spare if that is to be the fallback. */
static int commit_program(struct instance *inst, const struct load_opts *opts,
			  struct change *change, struct generation **gen, struct generation **spare,
			  struct error *err)
{
	int ret = swap_in(inst, opts, change, *gen, err);

	if (ret)
		return ret;
	joined_commit(inst);
	change->old = inst->gen;
	change->stops_service = inst->gen && inst->gen->manifest->layout != LAYOUT_VERSION &&
				pins_have_service(inst->pins.root, inst->iface.name);
	inst->gen = *gen;
	*gen = NULL;
	inst->gen->control->detached = false;
	inst->attached = true;
	inst->pending = opts->deadline_ns;
	if (!inst->pending) {
		settle(inst);
	} else if (*spare) {
		inst->fallback = *spare;
		*spare = NULL;
	}
	return 0;
}

/* Some drivers restart the interface for every new program, so new lists alone do not take one. */
static int commit(struct instance *inst, const struct load_opts *opts, struct change *change,
		  struct generation **gen, struct error *err)
{
	struct generation *spare = NULL;
	int ret = *gen && opts->deadline_ns ? undo_start_timer(inst, *gen, err) : 0;

	if (!ret && *gen && opts->deadline_ns && inst->attached && !inst->pending)
		ret = generation_open(inst->gen->program, &spare, err);
	/* A flood may be on, and then the program has no time to ask the kernel about sockets. */
	if (!ret && *gen && !(inst->gen && inst->gen->aux_progs[AUX_EGRESS] >= 0))
		flows_adopt(*gen);
	ret = ret ?: instance_lock_current(inst, LOCK_WAIT_MS, err);
	if (!ret)
		ret = *gen ? commit_program(inst, opts, change, gen, &spare, err)
			   : static_lists_install(inst->gen, err);
	if (!ret && change->policy && !change->unattended && !inst->pending)
		note_attended(inst->gen);
	if (!ret && !change->unattended)
		insist_on_offloads(inst);
	if (!ret)
		instance_repair(inst);
	instance_unlock(inst);
	generation_close(spare);
	/* The change is made, so what fails from here on is a fault to report, and no more. */
	if (!ret)
		survey_take(inst->gen, &(struct surveyor){});
	if (!ret && inst->recount)
		flows_adopt(inst->gen);
	if (!ret)
		conn_resync_all(inst->gen, &inst->unrepaired);
	return ret;
}

static int check_sharing(const struct instance *inst, bool chained, enum mode mode,
			 struct error *err)
{
	const struct iface *iface = &inst->iface;

	if (chained && inst->attached && !inst->gen->chained)
		return error_set(err, -EEXIST,
				 "%s: xdplimit has the hook to itself; to share it, run "
				 "'xdplimit detach %s' first",
				 iface->name, iface->name);
	if (!chained && iface->program_id && !inst->attached)
		return error_set(err, -EEXIST,
				 "%s: libxdp's dispatcher holds the hook; add --chain to share it",
				 iface->name);
	if (chained && iface->program_id && mode != MODE_AUTO && mode != iface->mode)
		return error_set(err, -EBUSY,
				 "%s: the dispatcher is in %s mode, and stays so until all its "
				 "programs are detached",
				 iface->name, mode_name(iface->mode));
	return 0;
}

static int check_unattended(const struct instance *inst, const struct change *change,
			    struct error *err)
{
	const char *name = inst->iface.name;

	if (inst->pending)
		return error_set(err, -EALREADY,
				 "%s: a change waits to be confirmed; run 'xdplimit confirm %s' "
				 "first, or let it undo itself",
				 name, name);
	if (inst->gen && undo_names(inst->gen->control->unconfirmed, change->policy, change->lists))
		return error_set(err, -EALREADY,
				 "%s: this policy was tried with --confirm, and never confirmed; "
				 "edit it, or attach it with 'xdplimit attach %s -c FILE'",
				 name, name);
	return 0;
}

static int check_iface(const struct iface *iface, const struct policy *policy, enum mode mode,
		       struct error *err)
{
	int ret = driver_check_framing(iface, policy, err);
	struct error why;

	if (!ret && mode == MODE_NATIVE && mode_check_native(iface, policy, &why))
		ret = error_set(err, -EOPNOTSUPP, "%s: %s; use --mode generic", iface->name,
				why.text);
	return ret ?: policy_check_frame(policy, iface->frame_bytes, err);
}

static int check(const struct instance *inst, const struct change *change,
		 const struct load_opts *opts, struct error *err)
{
	int ret = (change->unattended ? check_unattended(inst, change, err) : 0)
		       ?: check_sharing(inst, opts->chained, change->mode, err)
		       ?: check_iface(&inst->iface, opts->policy, change->mode, err) ?: joined_check(inst, opts, err);

	/* There an answer moves the packet's start, which Linux lets no program in a dispatcher do.
	 */
	if (!ret && opts->chained && inst->iface.framing == FRAMING_RAW_IP &&
	    policy_features(opts->policy) &
		    (FEATURE_RESET | FEATURE_VERIFY_TCP | FEATURE_VERIFY_DNS))
		return error_set(
			err, -EINVAL,
			"%s: on a tunnel, verify, reset and adaptive cannot share the hook; "
			"leave out --chain",
			inst->iface.name);
	for_each_joined(place, &inst->joined)
		if (!ret && inst->joined.states[place] != JOIN_LOST &&
		    inst->joined.ifaces[place].ifindex)
			ret = check_iface(&inst->joined.ifaces[place], opts->policy,
					  inst->joined.states[place] == JOIN_JOINING
						  ? change->join_mode
						  : MODE_AUTO,
					  err);
	return ret;
}

static bool keeps_program(const struct instance *inst, const struct change *change,
			  const struct load_opts *opts)
{
	if (!inst->attached || joined_any(inst, JOIN_JOINING) ||
	    (change->mode != MODE_AUTO && change->mode != inst->iface.mode))
		return false;
	/* A wait ends or starts afresh with a program, and only a program can be undone. */
	if (inst->pending ? change->policy || change->confirm_ms
			  : change->confirm_ms && change->new_lists)
		return false;
	return generation_is_current(opts);
}

int change_apply(struct instance *inst, struct change *change, struct error *err)
{
	struct load_opts opts = { .policy = change->policy,
				  .lists = change->lists,
				  .iface = &inst->iface,
				  .joined = &inst->joined,
				  .chained = change->chain || (inst->gen && inst->gen->chained),
				  .running = inst->gen,
				  .fallback = inst->fallback };
	struct generation *gen = NULL;
	int ret;

	if (!change->policy && !inst->gen)
		return error_set(err, -ENOENT, "%s: there is no policy to keep", inst->iface.name);
	if (!change->policy) {
		inst->gen->policy->observe |= change->observe;
		opts.policy = inst->gen->policy;
		opts.keep_rates = true;
		opts.deadline_ns = inst->pending ? inst->gen->settings->deadline_ns : 0;
	}
	if (change->confirm_ms)
		opts.deadline_ns = FOREVER;
	ret = check(inst, change, &opts, err);
	if (ret)
		return ret;

	/* A dispatcher keeps its mode for as long as it has any program. */
	if (!opts.chained || !inst->iface.program_id)
		change->mode =
			mode_choose(&inst->iface, opts.policy, change->mode, &change->fell_back);
	change->new_lists =
		change->lists && inst->gen && !static_lists_are(inst->gen, change->lists);
	change->new_program = !keeps_program(inst, change, &opts);
	change->changed = change->new_program || change->new_lists;
	if (change->new_program)
		ret = generation_stage(&opts, &gen, err);
	else if (change->new_lists)
		ret = static_lists_stage(inst->gen, change->lists, err);
	if (!ret && gen && sockops_is_needed(gen) && change->dry_run)
		ret = sockops_check(err);
	if (!ret && change->changed && change->preview)
		change->preview(inst, change, gen && change->lists ? gen : inst->gen);
	if (!ret && !change->dry_run)
		ret = commit(inst, &opts, change, &gen, err);
	if (ret)
		generation_close(gen);
	else
		change->tried = gen;
	return ret;
}

void change_close(struct change *change)
{
	generation_close(change->old);
	generation_close(change->tried);
	change->old = change->tried = NULL;
}

int change_confirm(struct instance *inst, struct error *err)
{
	const char *name = inst->iface.name;
	int ret;

	/* Whoever confirms believes that their change is running, and it may have been undone. */
	if (!inst->pending)
		return error_set(err, -ENOENT,
				 "%s: no change is waiting: it was undone when its time ran out, "
				 "or is already confirmed; see 'xdplimit show %s'",
				 name, name);
	ret = instance_lock_current(inst, LOCK_WAIT_MS, err);
	if (ret)
		return ret;
	inst->gen->settings->deadline_ns = 0;
	note_attended(inst->gen);
	settle(inst);
	instance_repair(inst);
	instance_unlock(inst);
	return 0;
}

int change_restore(const char *root, const char *ifname, __u32 known_id, enum mode mode,
		   struct error *err)
{
	struct change change = {};
	struct instance inst;
	int ret = instance_open_as(root, ifname, INSTANCE_OPTIONAL, &inst, err);

	if (!ret && !inst.gen)
		ret = generation_open_id(known_id, &inst.gen, err);
	if (!ret && inst.gen->control->detached)
		ret = error_set(err, -ECANCELED, "%s: it was detached", ifname);
	if (!ret && (inst.attached || mode != MODE_AUTO)) {
		change.mode = !inst.attached && mode == MODE_GENERIC ? mode : MODE_AUTO;
		if (inst.attached && inst.iface.mode == MODE_GENERIC)
			change.join_mode = MODE_GENERIC;
		/* An undo would take them off again. */
		for_each_joined(place, &inst.joined)
			if (inst.joined.states[place] == JOIN_LOST && !inst.pending)
				joined_add(&inst, inst.joined.ifaces[place].name, err);
		ret = change_apply(&inst, &change, err);
	}
	change_close(&change);
	instance_close(&inst);
	return ret;
}

int change_roll_back(const char *root, const char *ifname, __u32 failed_id, __u32 old_id,
		     enum mode mode, struct error *err)
{
	struct instance inst;
	int ret = instance_open(root, ifname, &inst, err);

	if (!ret && inst.gen->id == failed_id && !inst.pending)
		ret = (old_id ? generation_open_id(old_id, &inst.fallback, err) : 0)
			      ?: instance_lock_current(&inst, LOCK_WAIT_MS, err) ?: instance_revert(&inst, mode, err);
	instance_unlock(&inst);
	if (!ret && inst.attached)
		ret = conn_resync_all(inst.gen, err);
	instance_close(&inst);
	return ret;
}

__u64 change_time_left_ms(const struct generation *gen)
{
	__u64 deadline_ns = gen->settings->deadline_ns, now_ns = time_ns(CLOCK_MONOTONIC);

	return deadline_ns ? 1 + (deadline_ns - MIN(now_ns, deadline_ns)) / NS_PER_MS : 0;
}
