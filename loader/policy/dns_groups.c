#include "policy/dns_groups.h"

#include <stdio.h>
#include <zlib.h>

#define ORIGIN_LEAD "dns-"
#define ORIGIN_DIGITS 8

__u64 policy_dns_groups(const struct policy *policy)
{
	__u64 groups = 0;

	for (int i = 0; i < policy->group_count; i++)
		if (policy->groups[i].domains.text[0])
			groups |= 1ULL << i;
	return groups;
}

static bool lies_in(const char *name, const char *domain)
{
	const char *tail;

	if (strlen(name) < strlen(domain))
		return false;
	tail = name + strlen(name) - strlen(domain);
	return !strcasecmp(tail, domain) && (tail == name || tail[-1] == '.');
}

__u64 policy_groups_of_name(const struct policy *policy, const char *name)
{
	__u64 groups = 0;

	/* A dot within a label is escaped, and would pass for the start of a domain. */
	if (strchr(name, '\\'))
		return 0;
	for (int i = 0; i < policy->group_count; i++)
		for_each_pattern(domain, &policy->groups[i].domains)
			if (lies_in(name, domain))
				groups |= 1ULL << i;
	return groups;
}

void group_dns_origin(const struct group *group, char origin[NAME_SIZE])
{
	snprintf(origin, NAME_SIZE, ORIGIN_LEAD "%0*lx", ORIGIN_DIGITS,
		 crc32_z(0, (const Bytef *)group->domains.text, sizeof(group->domains.text)));
}

bool origin_is_dns(const char *origin)
{
	const char *digits = origin + strlen(ORIGIN_LEAD);

	return !strncmp(origin, ORIGIN_LEAD, strlen(ORIGIN_LEAD)) &&
	       strspn(digits, "0123456789abcdef") == ORIGIN_DIGITS && !digits[ORIGIN_DIGITS];
}

const struct group *policy_group_of_member(const struct policy *policy, const char *group,
					   const char *origin)
{
	for (int i = 0; i < policy->group_count; i++) {
		char current[NAME_SIZE];

		if (strcmp(policy->groups[i].name, group) != 0)
			continue;
		if (!origin_is_dns(origin))
			return &policy->groups[i];
		group_dns_origin(&policy->groups[i], current);
		return strcmp(origin, current) ? NULL : &policy->groups[i];
	}
	return NULL;
}
