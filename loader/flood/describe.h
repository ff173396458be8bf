/* A signature in words, and in the language of policies. */
#pragma once

#include <jansson.h>

#include "flood/attacks.h"
#include "kernel/flood/signature_match.h"
#include "kernel/state/counters.h"

void signature_describe(const struct signature *signature, char *text, size_t size);

/* Why it may refuse, as a word for programs and as a clause. NULL if there is no evidence. */
const char *limit_reason(const struct live_limit *limit);
const char *limit_reason_text(const struct live_limit *limit);

/* A policy with a limit for each attack. Free it. */
char *finding_policy_text(const struct finding *finding);

#define LIVE_LINE_BYTES 768

/* The live limit of that index; or NULL, or false, if it is not in force. */
json_t *live_limit_json(const struct generation *gen, const struct totals *totals, int index);
bool live_limit_line(const struct generation *gen, const struct totals *totals, int index,
		     char line[LIVE_LINE_BYTES]);
/* A list of them all. */
json_t *live_limits_json(const struct generation *gen, const struct totals *totals);
