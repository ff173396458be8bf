#include "service/state/state.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "service/dynset_feed.h"
#include "service/state/state_file.h"

#define POLL_MS 250
/* Between saves: a second at least, and enough that they take a twentieth of the loop's time. */
#define MIN_REST_NS NS_PER_S
#define REST_RATIO 19

struct state {
	struct host *host;
	char path[PATH_MAX];
	__u64 identity;
	struct event *timer;
	bool stale;	/* the file lacks a change */
	bool untouched; /* it could be neither used nor moved, so it must not be replaced */
	int failure;	/* of the last save */
	__u64 rested_ns;
};

static void save(struct state *state)
{
	struct host *host = state->host;
	__u64 start_ns = time_ns(CLOCK_MONOTONIC), end_ns;
	struct error err;
	int ret;

	if (state->untouched)
		return;
	/* If this fails, so does the write, and that says why. */
	mkdir(host->state_directory, 0700);
	ret = state_file_write(state->path, state->identity, mark_feed_watch(host),
			       moment_now(host->inst.gen), &err);
	if (ret && ret != state->failure)
		host->say("state: %s; bans may not survive a reboot", err.text);
	else if (!ret && state->failure)
		host->say("state: %s is up to date again", state->path);
	state->failure = ret;
	state->stale = ret;
	end_ns = time_ns(CLOCK_MONOTONIC);
	state->rested_ns = end_ns + MAX(MIN_REST_NS, REST_RATIO * (end_ns - start_ns));
}

static void on_mark(const struct mark *mark, enum mark_change change, void *context)
{
	struct state *state = context;

	/* Expiries too: a host that boots with its clock behind would bring those back. */
	state->stale = true;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct state *state = context;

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
		state->host->say("state: %s; it is left alone, and nothing will be saved", why);
	else
		state->host->say("state: %s; it is kept as %s", why, aside);
}

static void keep_usable(const struct generation *gen, struct marks *marks)
{
	struct error ignored;
	size_t kept = 0;

	for (size_t i = 0; i < marks->count; i++) {
		const struct mark *mark = &marks->items[i];

		if (mark->until_ns &&
		    (!mark->group[0] || policy_find_group(gen->policy, mark->group, &ignored) >= 0))
			marks->items[kept++] = *mark;
	}
	marks->count = kept;
}

/* Marks that were made since the boot are newer than the file's, so they go back on top. */
static int merge(const struct generation *gen, const struct marks *saved, struct error *err)
{
	struct marks newer;
	int skipped = marks_list(gen, NULL, NULL, &newer, err) ?: marks_add(gen, saved, err);
	int ret = skipped < 0 ? skipped : marks_add(gen, &newer, err);

	free(newer.items);
	return ret < 0 ? ret : skipped;
}

/* Fails only if it could not have the lock, which is worth another try. */
static int restore(struct state *state, struct error *err)
{
	struct host *host = state->host;
	const struct generation *gen = host->inst.gen;
	struct marks marks;
	int ret = state_file_read(state->path, state->identity, moment_now(gen), &marks, err);
	size_t read = marks.count;

	if (ret)
		set_aside(state, err->text);
	keep_usable(gen, &marks);
	ret = marks.count ? host_lock(host, err) : 0;
	if (marks.count && !ret) {
		int skipped = merge(gen, &marks, err);

		if (skipped < 0) {
			error_wrap(err, skipped, "cannot restore %s", state->path);
			set_aside(state, err->text);
		} else {
			host->say("state: restored %zu of %zu bans and group members from %s",
				  marks.count - skipped, read, state->path);
		}
	}
	host_unlock(host);
	free(marks.items);
	return ret;
}

static bool wanted(const struct host *host, const struct policy *policy)
{
	return host->state_directory && *host->state_directory;
}

static int start(struct host *host, void **result, struct error *err)
{
	struct state *state = must(calloc(1, sizeof(*state)));
	int ret = 0;

	state->host = host;
	state->identity = host->inst.gen->manifest->secret.identity;
	if (snprintf(state->path, PATH_MAX, "%s/%s.jsonl", host->state_directory,
		     host->inst.link.name) >= PATH_MAX)
		ret = error_set(err, -ENAMETOOLONG, "the directory's path is too long");
	ret = ret ?: restore(state, err) ?: mark_feed_join(host, POLL_MS, on_mark, state, err);
	if (ret) {
		free(state);
		return ret;
	}
	/* At once, so that the file names this state and is never restored into it again. */
	save(state);
	state->timer = loop_every(host->loop, POLL_MS, on_timer, state);
	*result = state;
	return 0;
}

static bool follow(void *state, const struct generation *old)
{
	return true;
}

static void stop(void *context)
{
	struct state *state = context;

	mark_feed_catch_up(state->host);
	save(state);
	mark_feed_leave(state->host, state);
	event_free(state->timer);
	free(state);
}

const struct service state_service = {
	.name = "state",
	.wanted = wanted,
	.start = start,
	.follow = follow,
	.stop = stop,
};
