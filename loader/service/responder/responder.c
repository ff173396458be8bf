/* The daemon's half: it owns the sockets, reads the pages, and adds members to groups. */
#include "service/responder/responder.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/dynset/dynset.h"
#include "kernel/tcp/divert.h"
#include "service/metrics/exposition.h"
#include "service/responder/client_address.h"
#include "service/services.h"
#include "service/worker.h"

/* New members wait a moment for each other, so that a crowd cannot keep the lock from commands. */
#define BATCH_DELAY_US 10000
#define MAX_WAITING_MEMBERS 128
/* Stands where an earned entry names its limit. */
#define EARNED_BY "challenge"

_Static_assert(MAX_LISTENERS <= WORKER_MAX_FDS, "the worker takes every listener");

struct responder {
	struct daemon *daemon;
	struct worker *worker;
	int listeners[MAX_LISTENERS]; /* the worker's to close */
	struct page_files pages[MAX_LISTENERS];
	struct member_message waiting[MAX_WAITING_MEMBERS];
	int waiting_count;
	struct event *adding;
	struct tally_message totals;
};

static const struct responder_section *section_of(const struct responder *responder)
{
	return &responder->daemon->inst.gen->policy->responder;
}

static int copy_pages(struct responder *responder, int index, struct error *err)
{
	return page_files_read(&responder->pages[index], &section_of(responder)->listeners[index],
			       err);
}

static void send_pages(const struct responder *responder, struct worker *worker)
{
	for (int i = 0; i < section_of(responder)->count; i++)
		page_files_send(&responder->pages[i], i, worker);
}

static void on_worker(void *context, struct worker *worker)
{
	struct responder *responder = context;

	/* A new process numbers its requests afresh. */
	responder->waiting_count = 0;
	send_pages(responder, worker);
}

static int add_member(const struct generation *gen, const struct member_message *member,
		      struct error *err)
{
	const struct challenge *challenge =
		&gen->policy->responder.listeners[member->listener].challenge;
	struct dynset_entry entry = {
		.prefix = client_address_source(member->address, member->ipv6),
		.limit = EARNED_BY,
		.until_ns = generation_now_ns(gen) + challenge->for_ms * NS_PER_MS
	};
	int skipped;

	memcpy(entry.group, challenge->group, sizeof(entry.group));
	skipped = dynset_impose(gen, &(struct dynset_entries){ &entry, 1 }, err);
	if (skipped > 0)
		return error_set(err, -ENOSPC, "no room for more earned bans and memberships");
	return skipped;
}

static void add_waiting(evutil_socket_t fd, short what, void *context)
{
	struct responder *responder = context;
	struct daemon *daemon = responder->daemon;
	struct error err = {};
	int ret = daemon_lock(daemon, &err);

	if (ret == -EAGAIN) {
		evtimer_add(responder->adding, &(struct timeval){ .tv_usec = BATCH_DELAY_US });
		return;
	}
	for (int i = 0; !ret && i < responder->waiting_count; i++)
		responder->waiting[i].added =
			!add_member(daemon->inst.gen, &responder->waiting[i], &err);
	daemon_unlock(daemon);
	for (int i = 0; i < responder->waiting_count; i++)
		worker_send(responder->worker, &responder->waiting[i], sizeof(*responder->waiting),
			    -1);
	responder->waiting_count = 0;
	daemon_complain(daemon, &responder_service, &err);
}

static void on_member(struct responder *responder, struct member_message member)
{
	const struct responder_section *section = section_of(responder);

	/* With no group, the entry would be a ban. */
	if (member.listener >= (__u32)section->count ||
	    !section->listeners[member.listener].challenge.group[0])
		return;
	member.added = false;
	if (responder->waiting_count == MAX_WAITING_MEMBERS) {
		worker_send(responder->worker, &member, sizeof(member), -1);
		return;
	}
	if (!responder->waiting_count)
		evtimer_add(responder->adding, &(struct timeval){ .tv_usec = BATCH_DELAY_US });
	responder->waiting[responder->waiting_count++] = member;
}

static void on_message(void *context, const void *bytes, size_t size)
{
	const struct tally_message *tally = bytes;
	struct responder *responder = context;

	if (size == sizeof(struct member_message))
		on_member(responder, *(const struct member_message *)bytes);
	else if (size == sizeof(*tally))
		for (int i = 0; i < MAX_LISTENERS; i++)
			for (int outcome = 0; outcome < RESPONDER_ANSWERS; outcome++)
				responder->totals.counts[i][outcome] += tally->counts[i][outcome];
}

static int check(const struct policy *policy, const struct policy *running, struct error *err)
{
	for (int i = 0; i < policy->responder.count; i++) {
		const char *address = policy->responder.listeners[i].listen;
		int fd = endpoint_listen(address, err);

		/* Our own sockets will be closed before the new ones are made. */
		if (fd == -EADDRINUSE && running &&
		    responder_occupies(&running->responder, address))
			continue;
		if (fd < 0)
			return fd;
		close(fd);
	}
	return responder_check_pages(&policy->responder, err);
}

static void stop(void *state)
{
	struct responder *responder = state;

	if (responder->worker)
		worker_stop(responder->worker);
	for (int i = 0; i < MAX_LISTENERS; i++)
		page_files_close(&responder->pages[i]);
	event_free(responder->adding);
}

static int listen_all(const struct generation *gen, int *fds, struct error *err)
{
	const struct responder_section *section = &gen->policy->responder;
	int ret = 0, opened = 0;

	for (int i = 0; !ret && i < section->count; i++) {
		int fd = endpoint_listen(section->listeners[i].listen, err);

		if (fd < 0) {
			ret = fd;
			break;
		}
		fds[opened++] = fd;
		ret = divert_enrol(gen, i, fd, err);
	}
	while (ret && opened)
		close(fds[--opened]);
	return ret;
}

/* A new program must be given the sockets. If the section has changed, the daemon restarts us. */
static bool follow(void *state, const struct generation *old)
{
	const struct responder *responder = state;
	const struct generation *gen = responder->daemon->inst.gen;
	struct error err;

	if (!policy_same_key(gen->policy, old->policy, "responder"))
		return true;
	for (int i = 0; i < section_of(responder)->count; i++)
		if (divert_enrol(gen, i, responder->listeners[i], &err))
			daemon_complain(responder->daemon, &responder_service, &err);
	return true;
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct responder *responder = *state;
	int ret = 0, count = section_of(responder)->count;

	responder->adding = must(evtimer_new(daemon->loop, add_waiting, responder));
	for (int i = 0; i < MAX_LISTENERS; i++)
		responder->pages[i] = PAGE_FILES_NONE;
	for (int i = 0; !ret && i < count; i++)
		ret = copy_pages(responder, i, err);
	if (!ret)
		ret = listen_all(daemon->inst.gen, responder->listeners, err);
	if (ret) {
		stop(responder);
		return ret;
	}
	responder->worker =
		worker_start(daemon, &responder_service, responder, responder->listeners, count);
	return 0;
}

static void reread(void *state)
{
	struct responder *responder = state;
	struct error err;

	for (int i = 0; i < section_of(responder)->count; i++)
		if (copy_pages(responder, i, &err))
			say("responder: %s; keeping the old page", err.text);
	send_pages(responder, responder->worker);
}

static void measure(void *state, struct exposition *out)
{
	static const char *const names[RESPONDER_ANSWERS] = {
		[SERVED_BUSY_PAGE] = "busy", [SERVED_CHALLENGE] = "challenge",
		[PROOF_GOOD] = "passed",     [PROOF_NOT_ADDED] = "not_joined",
		[PROOF_INVALID] = "invalid", [PROOF_EXPIRED] = "expired",
		[PROOF_WEAK] = "weak",	     [PROOF_REPLAYED] = "replayed",
	};
	const struct responder *responder = state;
	const struct responder_section *section = section_of(responder);

	expose_family(out, "responder_answers_total",
		      "Pages that the responder served, and proofs that it judged.");
	for (int i = 0; i < section->count; i++) {
		const struct listener *listener = &section->listeners[i];
		int outcomes =
			listener->challenge.group[0] ? RESPONDER_ANSWERS : SERVED_BUSY_PAGE + 1;

		for (int outcome = 0; outcome < outcomes; outcome++)
			expose_count(out,
				     LABELS("listen", listener->listen, "answer", names[outcome]),
				     responder->totals.counts[i][outcome]);
	}
}

const struct service responder_service = {
	.name = "responder",
	.section = "responder",
	.without = "hosts the responder, so diverted clients time out",
	.check = check,
	.size = sizeof(struct responder),
	.start = start,
	.follow = follow,
	.reread = reread,
	.measure = measure,
	.stop = stop,
	.work = responder_work,
	.on_message = on_message,
	.on_worker = on_worker,
};
