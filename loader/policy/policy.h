/* A validated policy, and its text. Nothing here touches the kernel or opens a list of addresses.
 */
#pragma once

#include <net/if.h>

#include "base/address.h"
#include "base/error.h"
#include "base/ports.h"
#include "base/units.h"
#include "maps/config.h"
#include "maps/rate_clock.h"
#include "policy/sections/sections.h"

/* Of a file, and of the text that `show` would print for it. */
#define POLICY_MAX_BYTES (8 << 20)
#define MAX_MAX_SOURCES 64000000
/* An Ethernet frame at the usual MTU: the largest packet, where no interface says otherwise. */
#define DEFAULT_FRAME_BYTES 1514
#define DEFAULT_IPV4_PREFIX 32
#define DEFAULT_IPV6_PREFIX 64
#define DEFAULT_SLICES 10
#define DEFAULT_ANSWERS_PER_S 1000000
#define MAX_ANSWERS_PER_S 1000000000
#define DEFAULT_FRAGMENTS_PER_S 10000
#define DEFAULT_FRAGMENT_BURST 20000
#define MAX_WINDOW_COUNT ((1ULL << 40) - 1)
#define MAX_QUEUE 16384
#define DEFAULT_MAX_WAIT_MS 10000
#define MAX_MAX_WAIT_MS 3600000
#define MAX_PENALTY_AFTER 1000000

enum algorithm {
	ALGORITHM_TOKEN_BUCKET,
	ALGORITHM_LEAKY_BUCKET,
	ALGORITHM_FIXED_WINDOW,
	ALGORITHM_SLIDING_WINDOW,
};

enum overflow {
	OVERFLOW_NEWEST,
	OVERFLOW_OLDEST,
};

/* A key whose value is true or false, and may be left out. */
enum condition {
	CONDITION_ANY,
	CONDITION_TRUE,
	CONDITION_FALSE,
};

struct tcp_flags_match {
	__u8 set, unset;
};

struct payload_match {
	__u8 offset, length;
	__u8 bytes[MAX_PAYLOAD_BYTES];
};

struct match {
	__u64 protocols[4]; /* as given: a bit for each IP protocol, and none for any */
	struct ports ports;
	struct ports source_ports;
	struct ports lengths;
	struct ports ttls;
	struct prefixes sources;
	struct prefixes destinations;
	struct tcp_flags_match tcp_flags;
	struct payload_match payload;
	enum condition fragment;
	enum condition established;
	enum condition listening;
	__u8 groups[GROUP_COUNT]; /* indexes of policy.groups, in the order given */
	int group_count;
	__u64 except;		      /* a bit for each of policy.groups */
	struct request_match request; /* last: see is_seen_at() */
};

/* A limit's own rate, or that of one of its tiers or shares: one key of limits/NAME. */
struct class_spec {
	char name[NAME_SIZE]; /* a tier's group, or a share's name */
	struct match match;   /* a tier's holds only its group */
	struct rate rate;     /* a share's guarantee: 0 over the limit's period if it has none */
	__u64 burst;	      /* or `max` */
	bool has_burst;	      /* otherwise see limit_burst() */
};

struct penalty {
	__u32 after; /* 0 for no penalty */
	__u64 within_ms;
	__u64 for_ms;
	int group; /* index of policy.groups, or -1 to ban */
	bool trust_any;
	bool close;
};

struct limit {
	char name[NAME_SIZE];
	struct class_spec classes[MAX_CLASSES]; /* classes[0] is the limit itself, with its match */
	int nr_classes;
	bool has_shares; /* the other classes are shares, not tiers */
	enum venue at;
	enum count count;
	enum per per;
	/* With PER_SOURCE, either of these names the bucket in place of the source. */
	char header[FIELD_NAME_SIZE];
	bool per_pass;
	__u8 prefix_length[2]; /* IPv4, IPv6 */
	enum algorithm algorithm;
	__u32 slices; /* 0 for buckets, 1 for a fixed window */
	__u32 queue;  /* packets that may wait for each leaky bucket */
	__u64 max_wait_ms;
	enum overflow overflow;
	enum action action;
	char redirect[IF_NAMESIZE];
	__u16 divert_port;
	struct penalty penalty;
	bool clustered;
	bool observe;
};

struct group_file {
	char *path;  /* absolute */
	char *field; /* the column or JSON key that holds the entries, or NULL */
};

struct group {
	char name[NAME_SIZE];
	struct range *addresses;
	size_t address_count;
	struct group_file *files;
	size_t file_count;
	char *mmdb; /* an absolute path, or NULL */
	char (*countries)[3];
	__u32 *asns;
	size_t country_count, asn_count;
	struct pattern_list domains; /* of `dns`, in lower case */
	bool map;		     /* other programs may add members */
};

struct policy {
	__u32 max_sources;		  /* 0 leaves each table's size to the loader */
	bool observe;			  /* refuse nothing at all */
	struct group groups[GROUP_COUNT]; /* the last is `known`, which is not in the count */
	int group_count;
	__u64 allow; /* a bit for each group */
	__u64 deny;
	struct limit limits[MAX_LIMITS];
	int limit_count;
	/* Packets per source, for fragments that show no port. Only its rate and burst vary. */
	struct limit fragments;
	__u32 answers_per_s; /* that `verify` may send */
	struct metrics_section metrics;
	struct events_section events;
	struct notify_section notify;
	struct attacks_section attacks;
	struct responder_section responder;
	struct gate_section gate;
	struct watch_section watch;
	struct cluster_section cluster;
	struct adaptive_section {
		bool on, observe;
	} adaptive;
	/* What its matches of requests point to, in the order of its text. */
	struct agent_list **agent_lists;
	struct exclusion **exclusions;
	size_t agent_list_count, exclusion_count;
	struct error *warnings; /* of what is valid, and looks unintended */
	size_t warning_count;
};

/* The limit flags of a command, as typed. NULL or false where one was not given. */
struct policy_flags {
	const char *rate, *burst, *count, *per, *protocol, *ports, *allow, *max_sources, *max;
	bool observe;
};

/* The policy that limits nothing. */
struct policy *policy_new(void);
void policy_free(struct policy *policy);

/* @source names the text in errors. List paths are taken relative to the directory @base. */
int policy_parse(const char *text, size_t len, const char *source, const char *base,
		 struct policy **policy, struct error *err);

/*
 * Also reads its files of user agents. @base may be NULL, for the file's own directory, or the
 * working directory if it is a pipe.
 */
int policy_read_file(const char *path, const char *base, struct policy **policy, struct error *err);

/* Whether they describe a limit, or part of one. */
bool policy_flags_given(const struct policy_flags *flags);

/* One limit named "default"; or none, if the flags describe none. Errors name the flag. */
int policy_from_flags(const struct policy_flags *flags, struct policy **policy, struct error *err);

/* YAML that parses back to an equal policy, and is the same for equal policies. Free it. */
char *policy_format(const struct policy *policy);
/* The same, and then the names from its files of user agents, which policy_parse() takes back. */
char *policy_format_stored(const struct policy *policy);

/*
 * These go by that text, for the key at @path, such as "metrics" or "watch/rules". A key that has
 * its default gives "". Free the text.
 */
char *policy_key_text(const struct policy *policy, const char *path);
bool policy_has_key(const struct policy *policy, const char *path);
bool policy_same_key(const struct policy *a, const struct policy *b, const char *path);
char *policy_limit_text(const struct policy *policy, int index);

/* A new, empty match under the `not` of @match, which is one of the policy's. */
struct request_match *policy_add_exclusion(struct policy *policy, struct request_match *match);

/* Whether the bucket for fragments differs from the default. */
bool policy_sets_fragments(const struct policy *policy);

/* Refuses a byte limit that could never pass a frame of @frame_bytes. */
int policy_check_frame(const struct policy *policy, __u32 frame_bytes, struct error *err);

/* Whether entries that have this origin are earned only by traffic that cannot be forged. */
bool policy_vouches_for(const struct policy *policy, const char *origin);

/* The index of the limit or group of that name, or -ENOENT with the names that there are. */
int policy_find_limit(const struct policy *policy, const char *name, struct error *err);
int policy_find_group(const struct policy *policy, const char *name, struct error *err);

/*
 * The burst of a class: the given one; or one packet for a leaky bucket; or 0 for a window, which
 * has none; or for a share, a quarter of the cap's burst times its part of the cap; or a second's
 * worth. A default is at least one packet, unless the rate is 0.
 */
__u64 limit_burst(const struct limit *limit, int cls, __u32 frame_bytes);

/* What a limit is before any of its keys is read. */
void limit_init(struct limit *limit);
bool limit_is_window(const struct limit *limit);
/*
 * A bit for each class whose text a request fits. None, unless the limit is at the gate. The path
 * must have been through text_fold(), as the limit's patterns have.
 */
__u16 limit_classes_that_fit(const struct limit *limit, const struct request_text *text);

/* Whether something other than the source can name its buckets. */
bool limit_has_aliases(const struct limit *limit);
bool is_interface_name(const char *name);
const char *action_name(enum action action);
const char *limit_per_name(const struct limit *limit);

/* The amount of @cls for each second; or for open connections, the most. */
double limit_per_s(const struct limit *limit, struct rate_class cls);

/* The ports of the traffic that it limits, or none for all. */
const struct ports *limit_ports(const struct policy *policy, const struct limit *limit);

/* Whether its penalty waits for traffic that cannot be forged. A request never is. */
bool limit_verifies_penalty(const struct limit *limit);

/* Whether its match, or a share's, has `established` or `listening`. */
bool limit_asks_for_flows(const struct limit *limit);

/* Whether it counts connections, new or open. */
bool limit_counts_handshakes(const struct limit *limit);
__u64 limit_max_burst(const struct limit *limit);

/* Refuses a rate and burst that the class cannot hold. */
int limit_check_class(const struct limit *limit, struct rate rate, __u64 burst, struct error *err);

/*
 * Lowers the guarantees among a limit's @classes until they fit its cap, as a policy's must, from
 * the lowest priority up. Returns whether any had to be lowered.
 */
bool guarantees_trim(const struct limit *limit, struct rate_class *classes);

/* The protocols that a match covers, which some keys narrow to TCP or UDP. False for any. */
bool match_protocols(const struct match *match, __u64 protocols[4]);

bool match_has_protocol(const struct match *match, __u8 protocol);
bool match_equals(const struct match *a, const struct match *b);
/* A bit for each of its groups. */
__u64 match_groups(const struct match *match);

/* Whether @source, which is in @groups, meets its `source`, `group` and `except`. */
bool match_admits_source(const struct match *match, const struct prefix *source, __u64 groups);

/* True if the match sets no condition. */
bool match_is_empty(const struct match *match);

/* The words of the policy file. */
extern const char *const count_names[COUNT_OPEN_CONNECTIONS + 1];
extern const char *const algorithm_names[ALGORITHM_SLIDING_WINDOW + 1];
extern const char *const tcp_flag_names[8];
