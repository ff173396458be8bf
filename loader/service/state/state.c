/* Keeps bans and live group members in a file, and puts them back after a reboot. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "policy/dns_groups.h"
#include "service/services.h"
#include "service/state/durable_file.h"
#include "service/state/state_file.h"

#define POLL_MS 250
#define CLOCK_STEP_NS NS_PER_S

struct state {
	struct daemon *daemon;
	char path[PATH_MAX];
	__u64 identity;
	bool stale;	      /* the file lacks a change */
	bool untouched;	      /* it could be neither used nor moved, so it must not be replaced */
	struct error failure; /* of the last save, or no text */
	__u64 offset_ns;      /* from the kernel's clock to the wall clock, as last seen */
	__u64 behind_ns; /* how far the wall clock was behind the file, until somebody sets it */
	__u64 rested_ns;
};

/* The file's times follow the wall clock, so a step of that clock outdates them all. */
static struct moment read_clocks(struct state *state)
{
	struct moment now = moment_now(state->daemon->inst.gen);
	__u64 step_ns = now.wall_ns - now.kernel_ns - state->offset_ns;

	if (MIN(step_ns, -step_ns) > CLOCK_STEP_NS) {
		state->offset_ns += step_ns;
		state->behind_ns = 0;
		state->stale = true;
	}
	now.wall_ns += state->behind_ns;
	return now;
}

static void save(struct state *state)
{
	struct daemon *daemon = state->daemon;
	__u64 start_ns = time_ns(CLOCK_MONOTONIC);
	struct error err = {};
	int ret;

	if (state->untouched)
		return;
	/* If this fails, so does the write, and that says why. */
	mkdir(daemon->state_directory, 0700);
	ret = state_file_write(state->path, state->identity, daemon->feed.watch, read_clocks(state),
			       &err);
	if (ret && strcmp(err.text, state->failure.text) != 0)
		say("state: %s; bans may not survive a reboot", err.text);
	else if (!ret && state->failure.text[0])
		say("state: %s is up to date again", state->path);
	state->failure = err;
	state->stale = ret;
	state->rested_ns = durable_file_rest_until_ns(start_ns);
}

static void on_entry(const struct dynset_entry *entry, enum dynset_change change, void *context)
{
	struct state *state = context;

	/* Expiries too: a host that boots with its clock behind would bring those back. */
	state->stale = true;
}

static void tick(void *context)
{
	struct state *state = context;

	read_clocks(state);
	if (state->stale && time_ns(CLOCK_MONOTONIC) >= state->rested_ns)
		save(state);
}

static void set_aside(struct state *state, const char *why)
{
	char aside[PATH_MAX + sizeof(struct quantity)];

	snprintf(aside, sizeof(aside), "%s.%s", state->path,
		 timestamp_format(time_ns(CLOCK_REALTIME)).text);
	state->untouched = rename(state->path, aside);
	if (state->untouched)
		error_write(&state->failure, NULL, "%s", why);
	if (state->untouched)
		say("state: %s; it is left alone, and nothing will be saved", why);
	else
		say("state: %s; it is kept as %s", why, aside);
}

static void keep_usable(const struct generation *gen, struct dynset_entries *entries)
{
	size_t kept = 0;

	for (size_t i = 0; i < entries->count; i++) {
		const struct dynset_entry *entry = &entries->items[i];

		if (entry->until_ns &&
		    (!entry->group[0] ||
		     policy_group_of_member(gen->policy, entry->group, entry->limit)))
			entries->items[kept++] = *entry;
	}
	entries->count = kept;
}

/* Entries that were made since the boot are newer than the file's, so they go back on top. */
static int merge(const struct generation *gen, const struct dynset_entries *saved,
		 struct error *err)
{
	struct dynset_entries newer;
	int skipped = dynset_list(gen, NULL, NULL, &newer, err) ?: dynset_add(gen, saved, err);
	int ret = skipped < 0 ? skipped : dynset_add(gen, &newer, err);

	free(newer.items);
	return ret < 0 ? ret : skipped;
}

/* Fails only if it could not have the lock, which is worth another try. */
static int restore(struct state *state, struct error *err)
{
	struct daemon *daemon = state->daemon;
	const struct generation *gen = daemon->inst.gen;
	struct dynset_entries entries;
	struct moment now = read_clocks(state), floor = now;
	int ret = state_file_read(state->path, state->identity, &floor, &entries, err);
	size_t read = entries.count;

	state->behind_ns = ret ? 0 : floor.wall_ns - now.wall_ns;
	if (ret)
		set_aside(state, err->text);
	keep_usable(gen, &entries);
	ret = entries.count ? daemon_lock(daemon, err) : 0;
	if (entries.count && !ret) {
		int skipped = merge(gen, &entries, err);

		if (skipped < 0) {
			error_wrap(err, skipped, "cannot restore %s", state->path);
			set_aside(state, err->text);
		} else {
			say("state: restored %zu of %zu bans and group members from %s",
			    entries.count - skipped, read, state->path);
		}
	}
	daemon_unlock(daemon);
	free(entries.items);
	return ret;
}

static bool wanted(const struct daemon *daemon, const struct policy *policy)
{
	return daemon->state_directory;
}

static int start(struct daemon *daemon, void **result, struct error *err)
{
	struct state *state = *result;
	int ret;

	state->identity = daemon->inst.gen->identity;
	if (snprintf(state->path, PATH_MAX, "%s/%s.jsonl", daemon->state_directory,
		     daemon->ifname) >= PATH_MAX)
		return error_set(err, -ENAMETOOLONG, "the directory's path is too long");
	ret = restore(state, err) ?: daemon_watch_dynset(daemon, err);
	if (ret)
		return ret;
	/* At once, so that the file names this state and is never restored into it again. */
	save(state);
	return 0;
}

static void diagnose(void *context, struct faults *faults)
{
	const struct state *state = context;

	if (state->failure.text[0])
		faults_add(faults, "state",
			   "%s; bans will not survive a reboot until that is mended",
			   state->failure.text);
}

static void stop(void *context)
{
	struct state *state = context;

	daemon_catch_up(state->daemon);
	save(state);
}

const struct service state_service = {
	.name = "state",
	.wanted = wanted,
	.size = sizeof(struct state),
	.start = start,
	.tick = tick,
	.tick_ms = POLL_MS,
	.on_entry = on_entry,
	.diagnose = diagnose,
	.stop = stop,
};
