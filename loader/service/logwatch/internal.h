/* What the parts of the watcher share. */
#pragma once

#include "accesslog/access_log.h"
#include "service/logwatch/logwatch.h"
#include "service/worker.h"

/* What the two halves of the watcher say to each other. */

#define MAX_OFFENDERS 1024
#define REPORTED_PATHS 10

enum watch_kind {
	WATCH_FILE,	 /* to the worker, with a descriptor */
	WATCH_COUNTS,	 /* to the daemon */
	WATCH_OFFENDERS, /* to the daemon, which sends back those that it did not spare */
	WATCH_PATHS,	 /* to the daemon */
};

/* A source that has overrun a rule. It has no room for a wider prefix, or for a duration. */
struct offender {
	__u64 source; /* the high half of its address */
	__u16 ipv6;
	__u16 is_crowd; /* most of the log is its, from many user agents */
	__u32 rule;
};

struct watch_counts {
	__u64 lines;
	__u64 unreadable;
	__u64 cookieless; /* lines with no field for cookies */
	struct origin_log origin;
};

struct watch_message {
	__u32 kind;
	__u32 count; /* of offenders or paths */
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

/* rule_engine.c */

#define RULE_SLOTS 131072
/* After overrunning a rule, a source is not judged by it for so long, or until its penalty ends. */
#define QUIET_NS (10 * NS_PER_S)

struct rule_engine;

typedef void offender_taker(void *context, const struct offender *offender);

/* Free it. */
struct rule_engine *rule_engine_new(const struct watch_section *watch, offender_taker *take,
				    void *context);

/* @now_ns is the wall clock, some time after the line was written. Returns its access_path(). */
struct slice rule_engine_line(struct rule_engine *rule_engine, const struct access *access,
			      __u64 now_ns);

/* The host has not spared this offender, so the requests that it was caught for are counted. */
void rule_engine_confirm(struct rule_engine *rule_engine, const struct offender *offender);

/* The paths most counted since the last call, most first, never overcounted. Returns how many. */
int rule_engine_report(struct rule_engine *rule_engine, struct hits paths[REPORTED_PATHS]);

/* tail.c */

/* Four fields of 8 KiB, nginx's default bound, with each byte escaped as four, fit twice over. */
#define TAIL_MAX_LINE (256 << 10)
#define TAIL_MAX_FILES 4

/* Only ever a whole line, without its newline. @line is NULL for one that was too long. */
typedef void line_reader(void *context, const char *line, size_t length);

/* It lasts as long as the worker. */
struct tail *tail_new(line_reader *read, void *context);

/* Takes over @fd as the newest file, from the first line that starts at @offset or later. */
void tail_add(struct tail *tail, int fd, off_t offset, time_t now_s);

/* Reads one buffer's worth, from the oldest file that has any. False if there was nothing. */
bool tail_step(struct tail *tail, time_t now_s);
