/* For the services whose workers have sightings. Both do nothing unless a group has `dns`. */
#pragma once

#include "service/daemon.h"

/* For any message of such a worker. It acts on a struct candidates. */
void resolver_hear(struct daemon *daemon, const void *bytes, size_t size);

/* Sends @worker the verified hosts, unless it has them. Set *@version to 0 for a new worker. */
void resolver_tell(const struct daemon *daemon, struct worker *worker, __u64 *version);
