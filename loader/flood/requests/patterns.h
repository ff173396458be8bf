/* The patterns that one request suggests: each is valid in a policy, and safe to print. */
#pragma once

#include "flood/requests/internal.h"

typedef void pattern_taker(void *context, const char *pattern);

/* For REQ_HEADERS and REQ_ODD_QUERY it gives bare names. */
void patterns_suggest(const struct request_text *text, enum request_field field,
		      pattern_taker *take, void *context);
