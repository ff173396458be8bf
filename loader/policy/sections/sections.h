/* The sections of a policy that only `run` acts on. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/endpoint.h"
#include "base/ports.h"
#include "base/units.h"
#include "maps/layout.h"
#include "policy/request_match.h"
#include "policy/sections/overload.h"
#include "policy/sections/responder.h"

#define MAX_RULES 16
#define MAX_RULE_BURST 1000000
#define MAX_RULE_PER_S 1000000
#define MIN_STATUS 100
#define MAX_STATUS 599

struct line_match {
	struct request_match request;
	__u64 groups, except; /* a bit for each of policy.groups */
	bool by_status;
	bool statuses[MAX_STATUS + 1];
};

extern const struct ports web_ports;

struct rule {
	char name[NAME_SIZE];
	struct line_match match;
	struct rate rate;
	__u32 burst;
	char group[NAME_SIZE]; /* empty to ban */
	__u64 for_ms;
	struct ports ports; /* what a ban covers */
	bool close;
	bool observe;
};

struct watch_section {
	char log[PATH_MAX];	      /* absolute; empty for the answers that the gate hears of */
	char format[LOG_FORMAT_SIZE]; /* empty for combined */
	struct rule rules[MAX_RULES];
	int rule_count;
	struct overload_section overload;
};

/* Whether it has any work. */
bool watch_is_on(const struct watch_section *watch);
/* Whether that is on what web servers report to the gate, and not on a log. */
bool watch_reads_answers(const struct watch_section *watch);

/* The time in which a rule earns a source one request, or 0 if it allows none. */
__u64 rule_interval_ns(const struct rule *rule);

bool rule_takes_status(const struct rule *rule, unsigned int status);

/* A bit for each enum log_field without which it skips a line. */
__u32 rule_needs(const struct rule *rule);

struct metrics_section {
	char listen[ENDPOINT_SIZE]; /* empty for none */
};

struct events_section {
	char file[PATH_MAX]; /* absolute; "-" for standard output; empty for none */
};

#define MAX_NOTIFY_ARGUMENTS 255
#define DEFAULT_NOTIFY_USER "nobody"

struct notify_section {
	char program[PATH_MAX]; /* an absolute path, or a bare name; empty for none */
	char arguments[8192];	/* one after another, each with its NUL */
	int argument_count;
	size_t argument_bytes;
	char user[NAME_SIZE]; /* or empty */
	__u64 timeout_ms;
	struct rate again_above; /* in bytes; or 0 */
};

struct attacks_section {
	__u64 quiet_ms; /* or 0 */
};

struct prefixes {
	struct prefix items[MAX_PREFIXES];
	int count;
};

struct gate_section {
	struct listener listener; /* its address is empty for no gate */
	char spoe[ENDPOINT_SIZE]; /* or empty */
	struct prefixes trusted;
	struct ports ports; /* the site's */
	struct pattern_list exempt;
};

#define REDIS_SIZE 320
#define MAX_NODES 10000

struct cluster_section {
	char name[NAME_SIZE]; /* empty for none */
	char redis[REDIS_SIZE];
	char user[NAME_SIZE];
	char password_file[PATH_MAX];
	__u32 nodes; /* to assume until Redis has answered, or 0 */
};

struct redis_address {
	char host[REDIS_SIZE]; /* empty for a Unix socket */
	int port;
	char user[NAME_SIZE];
	unsigned int database;
};

/* HOST:PORT, a redis:// URL or a path. The error does not repeat @text, which may be secret. */
int redis_address_parse(const char *text, struct redis_address *address, struct error *err);
