/* Putting one of the service's limits in force. */
#pragma once

#include "service/daemon.h"

/* As live_limit_apply(), under the lock, and says so. -EAGAIN if the lock is taken. */
int adaptive_apply(struct daemon *daemon, struct live_limit *limit, __u64 for_ns, __u32 *busy,
		   struct error *err);

/* Says that @limit is in force, against so many packets a second, and why. */
void adaptive_say(const struct live_limit *limit, double per_s);
