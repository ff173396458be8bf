/* What a change that waits to be confirmed needs, so that it is undone and stays undone. */
#pragma once

#include "kernel/attach/instance.h"

/* Starts the process that undoes @gen at its deadline. It takes a while, so do not hold the lock.
 */
int undo_start_timer(const struct instance *inst, const struct generation *gen, struct error *err);

/* Notes how each interface is attached before @gen comes. Hold the lock. */
void undo_note_modes(const struct instance *inst, const struct generation *gen);

/* Notes what @gen is about to replace, and that its policy is on trial. Hold the lock. */
int undo_prepare(const struct instance *inst, const struct generation *gen, struct error *err);

/* Whether @unconfirmed, from struct control, names this policy with these lists. */
bool undo_names(const __u8 unconfirmed[DIGEST_BYTES], const struct policy *policy,
		const struct lists *lists);
