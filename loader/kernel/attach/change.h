/* Making an interface run a policy, for good or until a deadline. */
#pragma once

#include "kernel/attach/instance.h"

struct change {
	const struct policy
		*policy;	   /* NULL keeps the running one, its live rates and its deadline */
	const struct lists *lists; /* NULL keeps the running ones */
	enum mode mode;		   /* MODE_AUTO keeps the mode in use, or prefers native */
	__u64 confirm_ms;	   /* if not 0, it undoes itself after this long */
	bool chain;		   /* share the hook. Once chained, it stays so */
	bool observe;		   /* from now on, the policy that is kept only observes */
	/* Called, if given, once nothing but the swap can fail. */
	void (*before_swap)(const struct generation *gen);

	/* Results. */
	bool changed;
	bool stops_service;	/* a `run` of an older version cannot follow the new program */
	struct generation *old; /* what was replaced, or NULL. Close it. */
	struct error fell_back; /* why native mode was not to be had, if it was not */
};

int change_apply(struct instance *inst, struct change *change, struct error *err);

/* Returns whether there was a change to confirm. */
bool change_confirm(struct instance *inst);

/* Until the generation undoes itself, or 0 if it never will. */
__u64 change_time_left_ms(const struct generation *gen);
