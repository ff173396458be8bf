/* What a node's shared limits are, as text that other nodes compare with their own. */
#include <jansson.h>
#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "service/cluster/internal.h"

/* The text starts with a digest of the limits, which is all that Redis compares. */
#define TERMS_DIGEST_SIZE 16

static json_t *describe(const struct limit *limit, int cls, const struct rate_class *live)
{
	struct rate rate = { live->rate, limit->classes[cls].rate.period_ms };
	char unit[96] = "", keys[16] = "";

	if (limit->per == PER_SOURCE)
		snprintf(keys, sizeof(keys), " /%u /%u", limit->prefix_length[0],
			 limit->prefix_length[1]);
	if (!cls)
		snprintf(unit, sizeof(unit), " (%s of %s per %s%s)",
			 algorithm_names[limit->algorithm], count_names[limit->count],
			 limit_per_name(limit), keys);
	return json_sprintf("%s, burst %llu%s", rate_format(rate, limit->count == COUNT_BYTES).text,
			    live->burst, unit);
}

char *terms_format(const struct policy *policy, const struct sync_request *request)
{
	char host[HOST_NAME_MAX + 1] = "", hex[TERMS_DIGEST_SIZE + 1], *text, *result;
	json_t *limits = json_object(), *terms;
	__u8 digest[crypto_generichash_BYTES_MIN];

	for (int i = 0; i < policy->limit_count; i++) {
		const struct limit *limit = &policy->limits[i];

		for (int cls = 0; limit->clustered && cls < limit->nr_classes; cls++) {
			char name[2 * NAME_SIZE];

			snprintf(name, sizeof(name), "%s%s%s", limit->name, cls ? "/" : "",
				 cls ? limit->classes[cls].name : "");
			json_object_set_new(limits, name,
					    describe(limit, cls, &request->rates[i][cls]));
		}
	}
	text = must(json_dumps(limits, JSON_SORT_KEYS));
	crypto_generichash(digest, sizeof(digest), (const __u8 *)text, strlen(text), NULL, 0);
	sodium_bin2hex(hex, sizeof(hex), digest, TERMS_DIGEST_SIZE / 2);
	free(text);

	gethostname(host, sizeof(host) - 1);
	terms = json_pack("{so? ss so}", "host", json_string(host), "node", request->node, "limits",
			  limits);
	text = must(json_dumps(terms, JSON_COMPACT));
	if (asprintf(&result, "%s%s", hex, text) < 0)
		out_of_memory();
	free(text);
	json_decref(terms);
	return result;
}

static json_t *parse(const char *text)
{
	return json_loads(text + strnlen(text, TERMS_DIGEST_SIZE), 0, NULL);
}

static const char *text_at(const json_t *object, const char *key, const char *otherwise)
{
	return json_string_value(json_object_get(object, key)) ?: otherwise;
}

/* The first limit of @a that @b does not have as it is, or NULL. */
static const char *first_unlike(json_t *a, const json_t *b)
{
	const char *name;
	json_t *value;

	json_object_foreach(a, name, value)
		if (!json_equal(value, json_object_get(b, name)))
			return name;
	return NULL;
}

void terms_compare(const char *ours, const char *theirs, char *out, size_t size)
{
	json_t *here = parse(ours), *there = parse(theirs);
	json_t *own = json_object_get(here, "limits"), *other = json_object_get(there, "limits");
	const char *name = first_unlike(own, other) ?: first_unlike(other, own) ?: "?";

	snprintf(out, size, "limit %.64s is %.100s on %.64s (node %.16s), and %.100s here", name,
		 text_at(other, name, "not shared"), text_at(there, "host", "another host"),
		 text_at(there, "node", "?"), text_at(own, name, "not shared"));
	json_decref(here);
	json_decref(there);
}
