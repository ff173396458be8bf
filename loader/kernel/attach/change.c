#include "kernel/attach/change.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

#include "base/util.h"
#include "kernel/attach/hooks.h"
#include "kernel/bpf_util.h"
#include "kernel/dynset/dynset.h"
#include "kernel/state/static_lists.h"
#include "kernel/tcp/conn_resync.h"

#define TIMER_POLL_US 50000

/* Ends early once the program is confirmed, or replaced and gone. */
static void timer_wait(const volatile struct settings *settings, __u32 program_id)
{
	int program = 0;

	while (program >= 0 && settings->deadline_ns > time_ns(CLOCK_MONOTONIC)) {
		usleep(TIMER_POLL_US);
		program = bpf_prog_get_fd_by_id(program_id);
		close(program);
	}
}

/* Opening the instance is what undoes an overdue change. */
static void timer_run(const struct instance *inst, const struct generation *gen)
{
	struct instance again;
	struct error ignored;

	/* It must not hold the terminal, a caller's pipe, the lock or a program. */
	close_range(0, ~0U, 0);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		open("/dev/null", O_RDWR);
	timer_wait(gen->settings, gen->id);
	while (instance_open(inst->pins.root, inst->iface.name, &again, &ignored) == -EBUSY)
		instance_close(&again);
}

/* In a session of its own, so that it outlives the terminal. */
static int timer_start(const struct instance *inst, const struct generation *gen, struct error *err)
{
	pid_t child = fork();
	int status;

	if (!child) {
		child = setsid() < 0 ? -1 : fork();
		if (!child)
			timer_run(inst, gen);
		_exit(child < 0);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0 || status)
		return error_set(err, -EAGAIN, "cannot start the timer that would undo the change");
	return 0;
}

/* Whatever may be needed to undo the change is in place before it is made. */
static int prepare_undo(const struct instance *inst, const struct generation *gen,
			struct error *err)
{
	int ret = 0;

	if (inst->attached && !inst->gen->settings->deadline_ns)
		ret = pins_put(&inst->pins, PIN_PREVIOUS, inst->gen->program);
	else if (!inst->fallback)
		pins_remove(&inst->pins, PIN_PREVIOUS);
	if (ret)
		return error_system(err, ret, "cannot pin in %s", inst->pins.directory);
	return timer_start(inst, gen, err);
}

/* Lets go of what only an undo would have needed. */
static void settle(struct instance *inst)
{
	struct error ignored;

	dynset_tidy(inst->gen, &ignored);
	pins_remove(&inst->pins, PIN_PREVIOUS);
	generation_close(inst->fallback);
	inst->fallback = NULL;
}

static void restore_hooks(const struct instance *inst)
{
	struct error ignored;

	if (inst->gen) {
		instance_publish(inst, &ignored);
	} else {
		hooks_prune(&inst->pins, &inst->iface, NULL, NULL);
		pins_remove_all(&inst->pins, &ignored);
	}
}

static int load_and_swap(struct instance *inst, const struct load_opts *opts, struct change *change,
			 struct error *err)
{
	struct generation *old = inst->gen, *gen = NULL;
	bool was_attached = inst->attached;
	int ret = generation_load(opts, &gen, err);

	if (!ret && opts->deadline_ns) {
		/* Loading may have taken much of the time. */
		if (change->confirm_ms)
			gen->settings->deadline_ns =
				time_ns(CLOCK_MONOTONIC) + change->confirm_ms * NS_PER_MS;
		ret = prepare_undo(inst, gen, err);
	}
	if (!ret && change->before_swap)
		change->before_swap(gen);
	ret = ret ?: hooks_add(&inst->pins, &inst->iface, gen, err);
	ret = ret ?: instance_swap(inst, gen, change->mode, &change->fell_back, err);
	if (ret) {
		if (gen)
			restore_hooks(inst);
		generation_close(gen);
		return ret;
	}
	change->changed = true;
	change->old = old;
	change->stops_service = old && old->manifest->layout != LAYOUT_VERSION &&
				pins_have_service(inst->pins.root, inst->iface.name);
	if (!opts->deadline_ns)
		settle(inst);
	else if (old && was_attached && !old->settings->deadline_ns)
		ret = generation_open(old->program, &inst->fallback, err);
	return ret ?: instance_publish(inst, err);
}

/* Some drivers restart the interface for every new program, so new lists alone do not take one. */
static int replace_lists(const struct generation *gen, struct change *change, struct error *err)
{
	if (!change->lists || static_lists_are(gen, change->lists))
		return 0;
	change->changed = true;
	return static_lists_put(gen, change->lists, change->before_swap, err);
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

int change_apply(struct instance *inst, struct change *change, struct error *err)
{
	__u64 pending_ns = inst->attached ? inst->gen->settings->deadline_ns : 0;
	struct load_opts opts = { .policy = change->policy,
				  .lists = change->lists,
				  .iface = &inst->iface,
				  .chained = change->chain || instance_is_chained(inst),
				  .running = inst->gen,
				  .fallback = inst->fallback };
	int ret;

	if (!change->policy) {
		inst->gen->policy->observe |= change->observe;
		opts.policy = inst->gen->policy;
		opts.keep_rates = true;
		opts.deadline_ns = pending_ns;
	}
	if (change->confirm_ms)
		opts.deadline_ns = FOREVER;
	ret = check_sharing(inst, opts.chained, change->mode, err)
		      ?: policy_check_frame(opts.policy, inst->iface.frame_bytes, err);
	if (ret)
		return ret;
	if (inst->attached && (!pending_ns || opts.deadline_ns == pending_ns) &&
	    (change->mode == MODE_AUTO || change->mode == inst->iface.mode) &&
	    generation_is_current(&opts))
		return replace_lists(inst->gen, change, err) ?: conn_resync_all(inst->gen, err);
	return load_and_swap(inst, &opts, change, err);
}

bool change_confirm(struct instance *inst)
{
	bool pending = inst->gen->settings->deadline_ns;

	inst->gen->settings->deadline_ns = 0;
	settle(inst);
	hooks_prune(&inst->pins, &inst->iface, inst->gen, NULL);
	return pending;
}

__u64 change_time_left_ms(const struct generation *gen)
{
	__u64 deadline_ns = gen->settings->deadline_ns, now_ns = time_ns(CLOCK_MONOTONIC);

	return deadline_ns ? 1 + (deadline_ns - MIN(now_ns, deadline_ns)) / NS_PER_MS : 0;
}
