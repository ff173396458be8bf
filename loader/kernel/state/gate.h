/* Asking the program about a request. That takes its descriptor, and no privilege. */
#pragma once

#include "kernel/generation.h"
#include "maps/counters.h"

struct gate_verdict {
	enum reason reason;
	int limit;	 /* the one that refused, if reason_has_limit() */
	bool lacks_room; /* see struct gate_question; the rest then means nothing */
	int share;	 /* the class of that limit whose guarantee paid for it, or 0 */
};

/* Negative if the policy has no gate. It stays the generation's. */
int gate_program(const struct generation *gen);
/* From 1 to QUESTIONS_AT_ONCE, in order. If it fails, each verdict is that no limit matched. */
int gate_ask(int program, const struct gate_question *questions, int count,
	     struct gate_verdict *verdicts);

/* The same for as long as the interface's state lasts, and known to nobody else. */
void gate_derive_key(const struct generation *gen, __u8 *key, size_t size);
