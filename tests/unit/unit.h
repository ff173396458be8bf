/* cmocka, and what the unit tests add to it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"
#include "policy/policy.h"

/* Text that a parser must refuse, and some of the words in which it must. */
struct refusal {
	const char *text;
	const char *cause;
};

static inline void assert_refused(int ret, const struct error *err, const struct refusal *refusal)
{
	if (ret >= 0)
		fail_msg("accepted: %.200s", refusal->text);
	if (!strstr(err->text, refusal->cause))
		fail_msg("%.200s: expected \"%s\" in: %s", refusal->text, refusal->cause,
			 err->text);
}

static inline void assert_accepted(int ret, const struct error *err)
{
	if (ret)
		fail_msg("refused: %s", err->text);
}

static inline struct policy *parsed(const char *text)
{
	struct policy *policy = NULL;
	struct error err;

	assert_accepted(policy_parse(text, strlen(text), "p.yaml", "/etc/lists", &policy, &err),
			&err);
	return must(policy);
}

static inline void assert_formats_as(struct policy *policy, const char *expected)
{
	char *text = policy_format(policy);

	assert_string_equal(text, expected);
	free(text);
	policy_free(policy);
}

/* @head, then @count copies of @item with each "#" replaced by the copy's number, then @tail. */
static inline char *repeated(const char *head, const char *item, int count, const char *tail)
{
	char *text = NULL;
	size_t len;
	FILE *out = must(open_memstream(&text, &len));

	fputs(head, out);
	for (int i = 0; i < count; i++)
		for (const char *c = item; *c; c++)
			*c == '#' ? fprintf(out, "%d", i) : fputc(*c, out);
	fputs(tail, out);
	fclose(out);
	return text;
}
