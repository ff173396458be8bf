#include "kernel/attach/undo.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/wait.h>

#include "base/util.h"
#include "kernel/state/static_lists.h"

#define TIMER_POLL_US 50000
#define UNDO_TRIES 20

/* The generation that an undo would bring back, or NULL. */
static const struct generation *last_confirmed(const struct instance *inst)
{
	return !inst->attached ? NULL : inst->pending ? inst->fallback : inst->gen;
}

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
static void undo_on(const char *root, const char *ifname)
{
	struct instance inst;
	struct error ignored;

	for (int i = 0;
	     i < UNDO_TRIES && instance_open_as(root, ifname, INSTANCE_OPTIONAL, &inst, &ignored);
	     i++) {
		instance_close(&inst);
		usleep(TIMER_POLL_US);
	}
}

static void timer_run(const struct instance *inst, const struct generation *gen)
{
	const struct generation *kept = last_confirmed(inst);
	struct lock lock;

	/* It must not hold the terminal or a caller's pipe, nor any program but the one to return.
	 */
	if (kept)
		dup2(kept->program, STDERR_FILENO + 1);
	close_range(STDERR_FILENO + 1 + !!kept, ~0U, 0);
	close_range(0, STDERR_FILENO, 0);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		open("/dev/null", O_RDWR);

	timer_wait(gen->settings, gen->id);
	/* A very short time may be up before the swap is done. */
	lock_take(&lock, inst->pins.root, inst->iface.name, gen->identity, LOCK_BRIEF_MS);
	lock_release(&lock);
	undo_on(inst->pins.root, inst->iface.name);
	/* That one may have been detached meanwhile. */
	for_each_joined(place, &inst->joined)
		undo_on(inst->pins.root, inst->joined.ifaces[place].name);
}

/* In a session of its own, so that it outlives the terminal. */
int undo_start_timer(const struct instance *inst, const struct generation *gen, struct error *err)
{
	pid_t child;
	int status;

	gen->settings->deadline_ns = FOREVER;
	child = fork();
	if (!child) {
		child = setsid() < 0 ? -1 : fork();
		if (!child)
			timer_run(inst, gen);
		_exit(child < 0);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0 || status)
		return error_set(err, -ECHILD, "cannot start the timer that would undo the change");
	return 0;
}

/* @lists is NULL for the policy with any lists. */
static void digest(const char *text, const struct list_header *lists, __u8 sum[DIGEST_BYTES])
{
	crypto_generichash(sum, DIGEST_BYTES, (const __u8 *)text, strlen(text),
			   lists ? lists->digest : NULL, lists ? DIGEST_BYTES : 0);
}

void undo_note_modes(const struct instance *inst, const struct generation *gen)
{
	const struct joined *joined = &inst->joined;
	__u8 *modes = gen->control->undo_modes;

	if (!inst->pending) {
		memset(modes, MODE_AUTO, MAX_IFACES);
		modes[joined->own_place] = inst->iface.mode;
	}
	for_each_joined(place, joined)
		if (joined->states[place] == JOIN_JOINING)
			modes[place] = UNDO_JOINED;
		else if (joined->states[place] == JOIN_ATTACHED && !inst->pending)
			modes[place] = joined->ifaces[place].mode;
}

int undo_prepare(const struct instance *inst, const struct generation *gen, struct error *err)
{
	const struct generation *kept = last_confirmed(inst);
	bool only_lists = kept && !strcmp(kept->policy_text, gen->policy_text);
	struct list_header lists, kept_lists;
	int ret = 0;

	if (only_lists &&
	    (static_lists_header(gen, &lists, err) || static_lists_header(kept, &kept_lists, err)))
		return -EIO;
	if (kept)
		ret = pins_put(&inst->pins, PIN_PREVIOUS, kept->program);
	else
		pins_remove(&inst->pins, PIN_PREVIOUS);
	if (ret)
		return error_system(err, ret, "cannot pin in %s", inst->pins.directory);
	gen->control->undo_id = kept ? kept->id : 0;
	/* A change of mode alone leaves nothing in the file to be wary of. */
	if (!only_lists || memcmp(lists.digest, kept_lists.digest, DIGEST_BYTES) != 0)
		digest(gen->policy_text, only_lists ? &lists : NULL, gen->control->unconfirmed);
	return 0;
}

bool undo_names(const __u8 unconfirmed[DIGEST_BYTES], const struct policy *policy,
		const struct lists *lists)
{
	__u8 alone[DIGEST_BYTES], with_lists[DIGEST_BYTES];
	struct list_header header;
	char *text;

	if (sodium_is_zero(unconfirmed, DIGEST_BYTES))
		return false;
	text = policy_format_stored(policy);
	list_image_plan(lists, &header);
	digest(text, NULL, alone);
	digest(text, &header, with_lists);
	free(text);
	return !memcmp(unconfirmed, alone, DIGEST_BYTES) ||
	       !memcmp(unconfirmed, with_lists, DIGEST_BYTES);
}
