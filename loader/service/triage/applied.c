#include "service/triage/applied.h"

bool applied_floods_hear(struct applied_floods *applied, const void *bytes, size_t size)
{
	const struct request_finding *finding = bytes;

	if (size != sizeof(*finding))
		return false;
	policy_free(applied->policy);
	*applied = (struct applied_floods){ request_finding_policy(finding) };
	for (__u32 i = 0; applied->policy && i < finding->count; i++)
		if (finding->floods[i].is_applied)
			applied->limits |= 1U << i;
	return true;
}

bool applied_floods_fit(const struct applied_floods *applied, const struct prefix *client,
			const struct request_text *text)
{
	for (__u32 rest = applied->limits; rest; rest &= rest - 1) {
		const struct match *match =
			&applied->policy->limits[__builtin_ctz(rest)].classes->match;
		struct prefix source = prefix_as_client(*client);

		if (match_admits_source(match, &source, 0) && request_fits(&match->request, text))
			return true;
	}
	return false;
}
