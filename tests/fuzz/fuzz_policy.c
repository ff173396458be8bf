/* A policy file. What is accepted is stored as text, so it must read back the same. */
#include "tests/fuzz/fuzz.h"

/* Policies start zeroed, so their padding is equal too. */
#define assert_same(a, b, member) \
	assert(!memcmp((const char *)&(a)->member, (const char *)&(b)->member, sizeof((a)->member)))

static void check_same_group(const struct group *a, const struct group *b)
{
	assert(!strcmp(a->name, b->name));
	assert(a->address_count == b->address_count && a->file_count == b->file_count);
	for (size_t i = 0; i < a->address_count; i++)
		assert(same_range(&a->addresses[i], &b->addresses[i]));
	for (size_t i = 0; i < a->file_count; i++)
		assert(!strcmp(a->files[i].path, b->files[i].path) &&
		       !strcmp(a->files[i].field ?: "", b->files[i].field ?: ""));
	assert(!strcmp(a->mmdb ?: "", b->mmdb ?: ""));
	assert(a->country_count == b->country_count && a->asn_count == b->asn_count);
	for (size_t i = 0; i < a->country_count; i++)
		assert(!strcmp(a->countries[i], b->countries[i]));
	for (size_t i = 0; i < a->asn_count; i++)
		assert(a->asns[i] == b->asns[i]);
}

static void check_same_policy(const struct policy *a, const struct policy *b)
{
	assert(a->max_sources == b->max_sources && a->observe == b->observe);
	assert(a->allow == b->allow && a->deny == b->deny);
	assert(a->group_count == b->group_count && a->limit_count == b->limit_count);
	for (int i = 0; i < a->group_count; i++)
		check_same_group(&a->groups[i], &b->groups[i]);
	for (int i = 0; i < a->limit_count; i++)
		assert_same(a, b, limits[i]);
	assert(!memcmp((const char *)&a->fragments, (const char *)&b->fragments,
		       sizeof(*a) - offsetof(struct policy, fragments)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct policy *policy, *back;
	struct error err = {};
	char *text, *again;
	int ret = policy_parse((const char *)data, size, "policy", "/", &policy, &err);

	if (ret) {
		check_refusal(ret, &err);
		return 0;
	}
	ret = policy_check_frame(policy, DEFAULT_FRAME_BYTES, &err);
	if (ret)
		check_refusal(ret, &err);

	text = policy_format(policy);
	back = valid_policy(text);
	again = policy_format(back);
	assert(!strcmp(text, again));
	check_same_policy(policy, back);

	free(again);
	free(text);
	policy_free(back);
	policy_free(policy);
	return 0;
}
