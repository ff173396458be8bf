/* What the libFuzzer targets share. */
#pragma once

#undef NDEBUG
#include <assert.h>
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/address.h"
#include "base/util.h"
#include "policy/policy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A refusal is a negative errno and one line of text, whatever bytes the input held. */
static inline void check_refusal(int ret, const struct error *err)
{
	assert(ret < 0 && err->text[0]);
	for (const char *c = err->text; *c; c++)
		assert(!iscntrl((unsigned char)*c));
}

static inline bool same_prefix(const struct prefix *a, const struct prefix *b)
{
	return a->ipv6 == b->ipv6 && a->length == b->length &&
	       !address_compare(a->address, b->address);
}

static inline bool same_range(const struct range *a, const struct range *b)
{
	return a->ipv6 == b->ipv6 && !address_compare(a->first, b->first) &&
	       !address_compare(a->last, b->last);
}

static inline void check_prefix(const struct prefix *prefix)
{
	struct prefix masked = prefix_of(prefix->address, prefix->ipv6, prefix->length);

	assert(prefix->length <= (prefix->ipv6 ? 128 : 32));
	assert(same_prefix(prefix, &masked));
}

static inline struct policy *valid_policy(const char *text)
{
	struct policy *policy;
	struct error err;

	if (policy_parse(text, strlen(text), "policy", "/", &policy, &err)) {
		fprintf(stderr, "%s\n%s\n", text, err.text);
		abort();
	}
	return policy;
}
