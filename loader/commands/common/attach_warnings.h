/* What `attach` and its relatives warn of. */
#pragma once

#include "kernel/attach/change.h"

/* For change.preview: these come before the swap, while they can still reach the terminal. */
void warn_before_swap(const struct instance *inst, const struct change *change,
		      const struct generation *gen);
void warn_about_driver(const struct instance *inst, const struct change *change);

/* What will not work, and whether the change has left a service behind. */
void warn_after_swap(const struct instance *inst, const struct change *change,
		     const struct policy *policy);
