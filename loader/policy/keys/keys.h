/* What the files that turn a document into a policy share. Nothing outside policy/ needs it. */
#pragma once

#include "policy/policy.h"
#include "policy/yaml/schema.h"

/* The policy so far, and the parts of it that are being filled. */
struct reader {
	const char *base;
	struct policy *policy;
	struct group *group;
	struct limit *limit;
	struct class_spec *cls;
	bool count_open; /* the limit has not said what it counts, so a size in its rate will */
};

/* The one way in, for files and flags alike. */
int policy_from_document(const struct node *root, const char *base, struct policy **policy,
			 struct error *err);

/* What a limit is before any of its keys is read. */
void limit_init(struct limit *limit);

/* A group, a limit, and the bucket for fragments, into reader->policy. */
node_reader group_read, limit_read, fragments_read;

/* Into reader->limit. */
node_reader queue_read, overflow_read, max_wait_read, scope_read;
node_reader tiers_read, shares_read, action_read, penalty_read;

/* Into reader->class. */
node_reader match_read, rate_read, burst_read, max_read;

/* A limit or a tier has a rate, or for open connections a max and nothing of rates. */
int class_check_keys(const struct reader *reader, const struct node *map, struct error *err);

/* The index of the group that a scalar names. */
int group_lookup(const struct reader *reader, const struct node *node, struct error *err);

/* The same, for where the built-in group will not do. */
int group_lookup_own(const struct reader *reader, const struct node *node, struct error *err);

/* The values of a penalty's "join", which gives the group's index, and of its "for". */
int penalty_read_group(const struct reader *reader, const struct node *node, struct error *err);
int penalty_read_term(const struct node *node, __u64 *ms, struct error *err);

/* Adds the group that a scalar names to a set. */
int group_include(const struct reader *reader, const struct node *node, __u64 *groups,
		  struct error *err);

/* Adds ports separated by commas, keeping the ranges sorted and merged. */
int ports_add(struct ports *ports, const char *text, struct error *err);

/* Made absolute, from the directory of the policy. */
int node_path(const struct reader *reader, const struct node *node, char path[PATH_MAX],
	      struct error *err);
int node_endpoint(const struct node *node, char text[ENDPOINT_SIZE], struct error *err);
