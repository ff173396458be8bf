/*
 * What `watch` reads when it has no log: the answers that web servers report to the gate. The
 * gate's worker matches a request's text while it has it, and sends the watcher's worker the rest.
 */
#pragma once

#include <event2/event.h>

#include "accesslog/access_log.h"
#include "maps/control.h"
#include "policy/policy.h"

#define ANSWERS_AT_ONCE 256

/* The web server keeps the first answer_size() bytes as a ticket, and gives them back. */
struct answer {
	struct prefix client; /* of length 0 if it is not known */
	__u32 rules;	      /* a bit for each whose text the request fits, */
	__u32 rules_stamp;    /* among the rules that have this */
	__u32 agent;	      /* a hash of the user agent */
	int duration_ms;      /* or -1 */
	__u16 status;
	__u8 is_refusal; /* the gate's own */
	__u8 path_length;
	char path[HITS_TEXT_BYTES];
};

static inline size_t answer_size(const struct answer *answer)
{
	return offsetof(struct answer, path) + answer->path_length;
}

/* The other way, from the watcher's worker: a line of the log, for the origin's controller. */
struct logged_answer {
	struct prefix client;
	__u32 path; /* see logged_path() */
	int duration_ms;
	__u16 status;
};

struct logged_answers {
	size_t count;
	struct logged_answer items[ANSWERS_AT_ONCE];
};

__u32 logged_path(struct slice path);
/* They are sent when there is no room for more, or dropped if the gate is far behind. */
void logged_answers_add(struct logged_answers *logged, int channel, const struct access *access);
void logged_answers_send(struct logged_answers *logged, int channel);

enum answers_end {
	ANSWERS_SENDER,
	ANSWERS_READER,
};

/* For the daemon: a new descriptor for one end of the channel, which outlasts both workers. */
int answers_channel(enum answers_end end, struct error *err);

/* It changes with the rules, so that a request from before a change is charged to none. */
__u32 answers_stamp(const struct policy *policy);

/* The rest is for the gate's worker. */

struct answers *answers_start(const struct policy *policy, struct event_base *loop, int channel);
/* Fills in all that the request alone tells. @path keeps its letter case, as in a log. */
void answer_begin(const struct answers *answers, const struct prefix *client, struct slice path,
		  struct request_text text, struct answer *answer);
/* It is sent within a twentieth of a second, or dropped if the watcher is far behind. */
void answers_add(struct answers *answers, const struct answer *answer);
