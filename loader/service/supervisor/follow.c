/* Following the hook: another program, a detach, or an interface that goes and returns. */
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/attach/change.h"
#include "kernel/state/control.h"
#include "service/supervisor/internal.h"

/* Whether the hook is empty because the interface went, and not because somebody emptied it. */
static bool is_lost(const struct supervisor *supervisor, const struct instance *now, int ret)
{
	const struct instance *last = &supervisor->daemon->inst;
	char name[IF_NAMESIZE];

	if (ret == -ENODEV)
		return supervisor->lost || !if_indextoname(last->iface.ifindex, name);
	/* A newer program has been on this interface, and been taken off. */
	if (now->gen && now->gen->id != last->gen->id &&
	    generation_find_iface(now->gen, now->iface.ifindex) >= 0 && !last->pending)
		return false;
	return supervisor->lost || now->iface.ifindex != last->iface.ifindex;
}

/* An empty hook may be between two modes, under the lock. */
static bool is_changing(struct instance *now, int ret)
{
	struct error ignored;

	ret = ret ?: instance_lock_current(now, 0, &ignored);
	return ret == -EBUSY || ret == -ERESTART;
}

int supervisor_choose_start(const char *const *names, int count)
{
	bool restarted = restart_mark_is_set();
	struct error ignored;
	struct iface iface;

	for (int i = 0; restarted && i < count; i++)
		if (!iface_find(names[i], &iface, &ignored) && iface.program_id)
			return i;
	for (int i = 0; i < count; i++)
		if (restart_would_undo_detach(names[i]))
			return i;
	for (int i = 0; i < count; i++)
		if (if_nametoindex(names[i]))
			return i;
	return 0;
}

static void move_to(struct supervisor *supervisor, const struct iface *iface)
{
	memcpy(supervisor->moved_to, iface->name, IF_NAMESIZE);
	supervisor->daemon->followed = supervisor->moved_to;
}

/* Opens the interface that it follows; or if that is not attached, a joined one that is. */
static int open_followed(struct supervisor *supervisor, struct instance *now, struct error *err)
{
	const unsigned int flags = INSTANCE_OPTIONAL | INSTANCE_UNTOUCHED;
	const struct daemon *daemon = supervisor->daemon;
	const struct joined *joined = &daemon->inst.joined;
	int ret = instance_open_as(daemon->pin_root, daemon->followed, flags, now, err);

	for_each_joined(place, joined) {
		struct instance other;
		struct error ignored;

		if (!daemon->inst.gen || (!ret && now->attached))
			break;
		if (instance_open_as(daemon->pin_root, joined->ifaces[place].name, flags, &other,
				     &ignored) ||
		    !other.attached || other.gen->identity != daemon->inst.gen->identity) {
			instance_close(&other);
			continue;
		}
		say("%s: xdplimit is not attached; going on with %s", daemon->followed,
		    other.iface.name);
		move_to(supervisor, &other.iface);
		instance_close(now);
		*now = other;
		ret = 0;
	}
	return ret;
}

bool supervisor_find_returned(struct supervisor *supervisor)
{
	const struct instance *inst = &supervisor->daemon->inst;

	if (supervisor->lost && if_nametoindex(supervisor->daemon->followed))
		return true;
	for_each_joined(place, &inst->joined) {
		const struct iface *iface = &inst->joined.ifaces[place];
		__u32 ifindex = if_nametoindex(iface->name);

		if (!ifindex || ifindex == inst->gen->ifaces[place].ifindex)
			continue;
		if (supervisor->lost)
			move_to(supervisor, iface);
		if (supervisor->lost || (inst->joined.states[place] == JOIN_LOST && !inst->pending))
			return true;
	}
	return false;
}

bool supervisor_follow(struct supervisor *supervisor)
{
	struct daemon *daemon = supervisor->daemon;
	struct instance now;
	struct error err;
	int ret;

	if (daemon->inst.gen && instance_is_current(&daemon->inst))
		return true;
	ret = open_followed(supervisor, &now, &err);
	if (!ret && now.attached) {
		if (supervisor->lost)
			say("%s: the interface is back, with its policy and bans",
			    daemon->followed);
		supervisor->lost = false;
		supervisor->upkeep_ns = 0;
		daemon_follow(daemon, &now);
		if (!strcmp(daemon->followed, daemon->ifname) || !restart_mark_is_set())
			restart_mark_set(&daemon->inst.iface);
		return true;
	}
	if (daemon->inst.gen && !control_is_detached(daemon->inst.gen) &&
	    is_lost(supervisor, &now, ret)) {
		if (!supervisor->lost)
			say("%s: the interface has gone; waiting for it", daemon->followed);
		supervisor->lost = true;
	} else if (!is_changing(&now, ret)) {
		if (!ret)
			error_write(&err, NULL, "%s: xdplimit is not attached", daemon->followed);
		/* Not a failure, or systemd would put back what the operator took off. */
		say("%s; stopping", err.text);
		supervisor_quit(supervisor, EXIT_SUCCESS);
	}
	instance_close(&now);
	return false;
}

static int restore(void *context)
{
	const struct supervisor *supervisor = context;
	const struct daemon *daemon = supervisor->daemon;
	struct error err;

	return job_status(change_restore(daemon->pin_root, daemon->followed,
					 supervisor_last_confirmed(daemon)->id,
					 supervisor->lost ? daemon->inst.iface.mode : MODE_AUTO,
					 &err),
			  &err);
}

static void on_restored(void *context, int status, const char *output)
{
	struct supervisor *supervisor = context;

	job_note_failure(&supervisor->unrestored, status, output);
	supervisor_follow(supervisor);
}

void supervisor_restore(struct supervisor *supervisor)
{
	supervisor_run_job(supervisor, restore, on_restored);
}
