/* A finding that has come from another process. */
#include "flood/requests/finding.h"

#include <math.h>
#include <unistr.h>

#include "base/util.h"

static void sanitise_number(double *number)
{
	if (!(*number >= 0 && isfinite(*number)))
		*number = 0;
}

void request_finding_sanitise(struct request_finding *finding)
{
	finding->count = MIN(finding->count, MAX_REQUEST_FLOODS);
	finding->policy[sizeof(finding->policy) - 1] = '\0';
	sanitise_number(&finding->per_s);
	sanitise_number(&finding->usual_per_s);
	sanitise_number(&finding->surge_per_s);
	for (struct request_flood *it = finding->floods; it < finding->floods + finding->count;
	     it++) {
		uint8_t *text = (uint8_t *)it->description, *invalid;
		struct error harmless;

		text[sizeof(it->description) - 1] = '\0';
		invalid = (uint8_t *)u8_check(text, strlen(it->description));
		if (invalid)
			*invalid = '\0';
		error_write(&harmless, NULL, "%s", it->description);
		snprintf(it->description, sizeof(it->description), "%.*s",
			 (int)sizeof(it->description) - 1, harmless.text);
		sanitise_number(&it->per_s);
		sanitise_number(&it->time_share);
		sanitise_number(&it->flood_share);
		sanitise_number(&it->usual_share);
	}
}

struct policy *request_finding_policy(const struct request_finding *finding)
{
	struct policy *policy = NULL;
	struct error ignored; /* only a worker that has been subverted sends such text */

	if (finding->count)
		policy_parse(finding->policy, strlen(finding->policy), "", "/", &policy, &ignored);
	if (policy && policy->limit_count != (int)finding->count) {
		policy_free(policy);
		return NULL;
	}
	return policy;
}
