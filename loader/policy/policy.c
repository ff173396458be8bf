/* A policy's life, and questions about the whole of one. */
#include <errno.h>
#include <string.h>

#include "base/did_you_mean.h"
#include "base/util.h"
#include "policy/policy.h"

struct policy *policy_new(void)
{
	struct policy *policy = must(calloc(1, sizeof(*policy)));
	struct class_spec *cls = policy->fragments.classes;

	policy->answers_per_s = DEFAULT_ANSWERS_PER_S;
	strcpy(policy->groups[GROUP_KNOWN].name, "known");
	limit_init(&policy->fragments);
	strcpy(policy->fragments.name, "fragments");
	cls->rate.amount = DEFAULT_FRAGMENTS_PER_S;
	cls->rate.period_ms = 1000;
	cls->burst = DEFAULT_FRAGMENT_BURST;
	cls->has_burst = true;
	return policy;
}

bool policy_sets_fragments(const struct policy *policy)
{
	const struct class_spec *cls = policy->fragments.classes;

	return cls->rate.amount != DEFAULT_FRAGMENTS_PER_S || cls->rate.period_ms != 1000 ||
	       !cls->has_burst || cls->burst != DEFAULT_FRAGMENT_BURST;
}

void policy_free(struct policy *policy)
{
	if (!policy)
		return;
	for (size_t i = 0; i < policy->agent_list_count; i++)
		agent_list_free(policy->agent_lists[i]);
	for (size_t i = 0; i < policy->exclusion_count; i++)
		free(policy->exclusions[i]);
	free(policy->agent_lists);
	free(policy->exclusions);
	free(policy->warnings);
	for (int i = 0; i < policy->group_count; i++) {
		struct group *group = &policy->groups[i];

		for (size_t file = 0; file < group->file_count; file++) {
			free(group->files[file].path);
			free(group->files[file].field);
		}
		free(group->mmdb);
		free(group->countries);
		free(group->asns);
		free(group->files);
		free(group->addresses);
	}
	free(policy);
}

struct request_match *policy_add_exclusion(struct policy *policy, struct request_match *match)
{
	struct exclusion **place = &match->exclusions;

	while (*place)
		place = &(*place)->next;
	*place = must(calloc(1, sizeof(**place)));
	policy->exclusions =
		array_grow(policy->exclusions, policy->exclusion_count, sizeof(struct exclusion *));
	policy->exclusions[policy->exclusion_count++] = *place;
	return &(*place)->match;
}

static int check_frame(const struct limit *limit, int cls, __u32 frame_bytes, struct error *err)
{
	bool window = limit_is_window(limit);
	__u64 room =
		window ? limit->classes[cls].rate.amount : limit_burst(limit, cls, frame_bytes);

	/* No room at all is a deliberate way to refuse everything. */
	if (!room || room >= frame_bytes)
		return 0;
	error_set(err, -ERANGE,
		  "a %s of %llu bytes could never pass a full frame; make it at least %u",
		  window ? "window" : "burst", room, frame_bytes);
	if (cls)
		error_wrap(err, -ERANGE, "%s %s", limit->has_shares ? "share" : "tier",
			   limit->classes[cls].name);
	return error_wrap(err, -ERANGE, "limit %s", limit->name);
}

int policy_check_frame(const struct policy *policy, __u32 frame_bytes, struct error *err)
{
	int ret = 0;

	for (int i = 0; i < policy->limit_count; i++) {
		const struct limit *limit = &policy->limits[i];

		for (int cls = 0; !ret && limit->count == COUNT_BYTES && cls < limit->nr_classes;
		     cls++)
			ret = check_frame(limit, cls, frame_bytes, err);
	}
	return ret;
}

static int find(const char *what, const char *const *names, int count, const char *name,
		struct error *err)
{
	struct words words = { names, count, sizeof(*names) };

	for (int i = 0; i < count; i++)
		if (!strcmp(names[i], name))
			return i;
	return error_set(err, -ENOENT, "no %s named \"%.64s\"; %s", what, name,
			 nearest_hint(words, name).text);
}

int policy_find_limit(const struct policy *policy, const char *name, struct error *err)
{
	const char *names[MAX_LIMITS] = {};

	for (int i = 0; i < policy->limit_count; i++)
		names[i] = policy->limits[i].name;
	return find("limit", names, policy->limit_count, name, err);
}

int policy_find_group(const struct policy *policy, const char *name, struct error *err)
{
	const char *names[MAX_GROUPS] = {};

	for (int i = 0; i < policy->group_count; i++)
		names[i] = policy->groups[i].name;
	return find("group", names, policy->group_count, name, err);
}

bool policy_vouches_for(const struct policy *policy, const char *origin)
{
	for (int i = 0; i < policy->limit_count; i++)
		if (!strcmp(policy->limits[i].name, origin))
			return policy->limits[i].at == AT_GATE ||
			       !policy->limits[i].penalty.trust_any;
	for (int i = 0; i < policy->watch.rule_count; i++)
		if (!strcmp(policy->watch.rules[i].name, origin))
			return true;
	return !strcmp(origin, "challenge");
}
