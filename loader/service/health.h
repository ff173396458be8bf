/* What the policy asks for and is not happening, each with its remedy. */
#pragma once

#include "service/daemon.h"

/* What can be told from the policy and the host alone. @served: a `run` is there, or about to be.
 */
void health_foresee(const struct policy *policy, const struct iface *iface,
		    const struct service *const *services, bool served, struct faults *faults);

/* That, and what the kernel and the service have seen. */
void health_check(const struct instance *inst, const struct service *const *services, bool served,
		  struct faults *faults);
