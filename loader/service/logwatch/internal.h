/* What the parts of the watcher share. */
#pragma once

#include "requests/rule_engine.h"
#include "service/logwatch/logwatch.h"
#include "service/state/last_good.h"
#include "service/worker.h"

/* What the two halves of the watcher say to each other. */

#define MAX_OFFENDERS 1024

enum watch_kind {
	WATCH_FILE,	 /* to the worker, with a descriptor */
	WATCH_ALLOWED,	 /* to the worker, with a file of that many ranges */
	WATCH_COUNTS,	 /* to the daemon */
	WATCH_OFFENDERS, /* to the daemon, which sends back those that it did not spare */
	WATCH_PATHS,	 /* to the daemon */
};

struct watch_counts {
	__u64 lines;
	__u64 unreadable;
	__u32 diagnosis; /* of the first that was unreadable */
	__u32 logged;	 /* the fields that any line had */
	__u32 shown;	 /* a bit for each rule all of whose headers some line showed */
	struct origin_log origin;
	/* A peer that is not allowed, and named another client. With none, no bits. */
	struct address relay;
	__u32 relay_bits;
};

struct watch_message {
	__u32 kind;
	__u32 count; /* of offenders, paths or ranges */
	union {
		__u64 offset;		    /* at which to start in the file */
		struct watch_counts counts; /* since the last such message */
		struct offender offenders[MAX_OFFENDERS];
		struct hits paths[REPORTED_PATHS];
	};
};

int watch_work(const struct policy *policy, struct event_base *loop, struct error *err);

/* penalties.c */

struct penalties {
	struct daemon *daemon;
	const struct service *service; /* in whose name it complains */
	struct watch_message waiting;  /* offenders that have passed their checks so far */
	__u64 imposed[MAX_RULES], observed[MAX_RULES], spared[MAX_RULES], lost[MAX_RULES];
	__u64 unreported;
	struct error proxy; /* the last sign that the log names a proxy, and not its clients */
	__u64 proxy_until_ns;
};

/* Both take a message as it came from the worker. */
void penalties_queue(struct penalties *penalties, struct worker *worker,
		     const struct watch_message *message);
void penalties_report(struct penalties *penalties, const struct watch_message *message);

/* Imposes those that wait, or leaves them waiting if the policy is being changed. */
void penalties_impose(struct penalties *penalties, struct worker *worker);

void penalties_measure(const struct penalties *penalties, struct exposition *out);

/* proxies.c */

struct proxies {
	struct last_good_key sent; /* zero it for a new worker */
	__u64 quiet_until_ns;
};

/* Gives the worker the allowed addresses, if they may have changed. */
void proxies_update(struct proxies *proxies, const struct generation *gen, struct worker *worker);
void proxies_note(struct proxies *proxies, const char *log, const struct watch_counts *counts);

/* tail.c */

#define TAIL_MAX_FILES 4

/*
 * Only ever a whole line, without its newline. @line is NULL for one that was too long. A file that
 * is read from its top may be the old one, rewritten: *@may_repeat is set until this clears it.
 */
typedef void line_reader(void *context, const char *line, size_t length, bool *may_repeat);

/* It lasts as long as the worker. */
struct tail *tail_new(line_reader *read, void *context);

/* Takes over @fd as the newest file, from the first line that starts at @offset or later. */
void tail_add(struct tail *tail, int fd, off_t offset, time_t now_s);

/* Gives @read the lines before @offset in which @mark stands, in their order. */
void tail_recall(struct tail *tail, int fd, off_t offset, const char *mark, line_reader *read);

/* Reads one buffer's worth, from the oldest file that has any. False if there was nothing. */
bool tail_step(struct tail *tail, time_t now_s);
