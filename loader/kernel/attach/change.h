/* Making an interface run a policy, for good or until a deadline. */
#pragma once

#include "kernel/attach/instance.h"

struct change {
	/* NULL keeps the running one, its live rates and its deadline. */
	const struct policy *policy;
	const struct lists *lists; /* NULL keeps the running ones */
	enum mode mode;		   /* MODE_AUTO keeps the mode in use, or prefers native */
	enum mode join_mode;	   /* the same, for those that are joining */
	__u64 confirm_ms;	   /* if not 0, it undoes itself after this long */
	bool chain;		   /* share the hook. Once chained, it stays so */
	bool observe;		   /* from now on, the policy that is kept only observes */
	bool dry_run;		   /* stop short of the lock */
	/* Nobody is there to see it, so it must confirm nothing: that is -EALREADY. */
	bool unattended;
	/* Called, if given, when all is loaded and nothing is changed yet. @gen has the new lists.
	 */
	void (*preview)(const struct instance *inst, const struct change *change,
			const struct generation *gen);

	/* Results. */
	bool changed;
	bool new_program, new_lists;
	bool stops_service;	  /* a `run` of an older version cannot follow the new program */
	struct generation *old;	  /* what was replaced, or NULL */
	struct generation *tried; /* what a dry run loaded, or NULL */
	struct error fell_back;	  /* why native mode was not to be had, if it was not */
};

/* Takes the lock only for the swap. -ERESTART if another change came first: open @inst again. */
int change_apply(struct instance *inst, struct change *change, struct error *err);
/* Frees the results. */
void change_close(struct change *change);

/* -ENOENT if no change is waiting, or -ERESTART as above. */
int change_confirm(struct instance *inst, struct error *err);

/* These two are the service's. Each opens the interface, and waits as a command would. */

/*
 * Has it run what it last ran, whole. If its pins are gone too, that is the program @known_id.
 * Joined interfaces that have been recreated get it too.
 * @mode is the one that a lost interface had; with MODE_AUTO, an empty hook stays empty.
 */
int change_restore(const char *root, const char *ifname, __u32 known_id, enum mode mode,
		   struct error *err);
/* If it still runs @failed_id, goes back to @old_id in @mode, or detaches for 0. */
int change_roll_back(const char *root, const char *ifname, __u32 failed_id, __u32 old_id,
		     enum mode mode, struct error *err);

/* Until the generation undoes itself, or 0 if it never will. */
__u64 change_time_left_ms(const struct generation *gen);
