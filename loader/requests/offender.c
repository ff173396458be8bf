/* What becomes of a source that has overrun a rule. */
#include <netinet/in.h>
#include <string.h>

#include "requests/rule_engine.h"

struct prefix offender_prefix(const struct offender *offender)
{
	return prefix_of((struct address){ offender->source }, offender->ipv6,
			 offender->ipv6 ? DEFAULT_IPV6_PREFIX : DEFAULT_IPV4_PREFIX);
}

int rules_read_members(const struct generation *gen, struct members *members, struct error *err)
{
	const struct watch_section *watch = &gen->policy->watch;
	__u64 groups = gen->policy->allow;

	for (int i = 0; i < watch->rule_count; i++)
		groups |= watch->rules[i].match.groups | watch->rules[i].match.except;
	return members_read(gen, groups, members, err);
}

/* 127.0.0.0/8, 0.0.0.0/8, and the /64 that holds ::1. */
static bool is_this_host(const struct prefix *prefix)
{
	__u64 first_byte = prefix->address.high >> 56;

	return prefix->ipv6 ? !prefix->address.high : first_byte == IN_LOOPBACKNET || !first_byte;
}

int offender_is_spared(const struct members *members, const struct offender *offender,
		       struct error *err)
{
	const struct policy *policy = members->gen->policy;
	const struct line_match *match = &policy->watch.rules[offender->rule].match;
	struct prefix prefix = offender_prefix(offender);
	struct range range = prefix_range(&prefix);
	struct coverage coverage;
	int ret = members_coverage(members, &range, &coverage, err);

	if (ret)
		return ret;
	if (is_this_host(&prefix) || coverage.any & (policy->allow | match->except))
		return 1;
	return match->groups && !(coverage.any & match->groups);
}

struct dynset_entry offender_penalty(const struct generation *gen, const struct offender *offender)
{
	const struct rule *rule = &gen->policy->watch.rules[offender->rule];
	struct dynset_entry entry = { offender_prefix(offender),
				      .until_ns =
					      generation_now_ns(gen) + rule->for_ms * NS_PER_MS };

	memcpy(entry.limit, rule->name, NAME_SIZE);
	memcpy(entry.group, rule->group, NAME_SIZE);
	if (!rule->group[0]) {
		entry.ports = rule->ports;
		match_protocols(&(struct match){ .ports = rule->ports }, entry.protocols);
	}
	return entry;
}
