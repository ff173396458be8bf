/* A signature in words, and in the language of policies. */
#pragma once

#include <jansson.h>

#include "flood/attacks.h"
#include "kernel/flood/signature_match.h"
#include "kernel/state/counters.h"

void signature_describe(const struct signature *signature, char *text, size_t size);

/* Why it may refuse, as a word for programs and as a clause. NULL if there is no evidence. */
const char *limit_reason(const struct slot_limit *limit);
const char *limit_reason_text(const struct slot_limit *limit);

/* A policy with a limit for each attack. Free it. */
char *finding_policy_text(const struct finding *finding);

#define SLOT_LINE_BYTES 768

/* The limit that is in a slot; or NULL, or false, if it is free. */
json_t *slot_limit_json(const struct generation *gen, const struct totals *totals, int index);
bool slot_limit_line(const struct generation *gen, const struct totals *totals, int index,
		     char line[SLOT_LINE_BYTES]);
/* A list of them all. */
json_t *slot_limits_json(const struct generation *gen, const struct totals *totals);
