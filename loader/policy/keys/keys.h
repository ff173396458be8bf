/* The tables and readers that one file of keys lends to another. */
#pragma once

#include "policy/keys/key.h"

/* The row above all others, whose keys are those of the top level. */
extern const struct key policy_root;
/* The one way in, for files and flags alike. */
int policy_from_document(const struct node *root, const char *base, struct policy **policy,
			 struct error *err);

extern const struct key group_keys[], limit_keys[], match_keys[], action_keys[], penalty_keys[];
extern const struct key tier_keys[], share_keys[], fragment_keys[];
extern const struct key listener_keys[], gate_keys[], cluster_keys[];
extern const struct key notify_keys[], attacks_keys[];
extern const struct key watch_keys[], line_match_keys[], breaker_keys[], backpressure_keys[];

/* Each reads one item of its list or map. */
key_reader group_read, limit_read, tier_read, share_read, listener_read;
key_reader breaker_read, backpressure_read;
key_writer groups_write, limits_write, tiers_write, shares_write, listeners_write;
key_writer breakers_write, backpressures_write;

key_reader action_read, penalty_read, match_check, prefixes_read;
key_writer action_write, prefixes_write;
/* Leaves out the ports of the web, which are the default. */
key_writer site_ports_write;

/* For the text of a request. The member is a struct pattern_list, or the name of a field. */
key_reader path_pattern_read, host_pattern_read, folded_pattern_read, field_name_read;
#define PATTERNS(reader) reader, patterns_write, .items = ITEMS_SOME

/* For these the member is a whole struct request_match. */
key_reader agent_read, query_read, header_read, header_check, exclusion_read;
key_writer agents_write, queries_write, headers_write, exclusions_write;
extern const struct key agent_keys[], query_keys[], exclusion_keys[];

/* clang-format off */
/* The rows for a struct request_match that lies at @base. */
#define REQUEST_ROW(base, member) \
	(base) + offsetof(struct request_match, member), sizeof(((struct request_match *)0)->member)
#define REQUEST_CONDITION_KEYS(base) \
	{ "path", REQUEST_ROW(base, paths), PATTERNS(path_pattern_read) }, \
	{ "query", base, sizeof(struct request_match), query_read, queries_write, \
	  .items = ITEMS_SOME, .keys = query_keys }, \
	{ "host", REQUEST_ROW(base, hosts), PATTERNS(host_pattern_read) }, \
	{ "method", REQUEST_ROW(base, methods), PATTERNS(folded_pattern_read) }, \
	{ "user-agent", base, sizeof(struct request_match), agent_read, agents_write, \
	  .items = ITEMS_SOME, .keys = agent_keys }, \
	{ "header", REQUEST_ROW(base, headers), header_read, headers_write, header_check, \
	  .items = ITEMS_NAMED, .takes_any_node = true }, \
	{ "missing-cookie", REQUEST_ROW(base, missing_cookie), field_name_read, key_write_text }
#define REQUEST_KEYS(base) \
	REQUEST_CONDITION_KEYS(base), \
	{ "not", base, sizeof(struct request_match), exclusion_read, exclusions_write, \
	  .items = ITEMS_SOME, .keys = exclusion_keys }
/* clang-format on */

/* For a listener or the gate. */
key_reader status_read, retry_after_check;
/* Once all is read: refuses what the gate cannot do, and adds the limit on passes. */
int gate_complete(const struct field *root, const struct node *document, struct error *err);

/* The member is a struct class_spec. */
key_reader rate_read, burst_read, max_read;
key_writer rate_write, burst_write, max_write;
/* A limit or a tier has a rate, or for open connections a max and nothing of rates. */
int class_check_keys(const struct limit *limit, const struct node *map, struct error *err);

/* The member has a bit for each group. The second refuses the built-in group. */
key_reader group_set_read, own_group_set_read;
key_writer group_set_write;
/* The index of the group that a scalar names. */
int group_lookup(const struct policy *policy, const struct node *node, struct error *err);
int group_lookup_own(const struct policy *policy, const struct node *node, struct error *err);

/* For the penalties of limits and of rules. The first returns the index of the group to join. */
int penalty_read_group(const struct policy *policy, const struct node *node, struct error *err);
key_reader penalty_check_for;
