/* Saving the replica beside the state file, so that a reboot forgets no edit and revives no ban. */
#pragma once

#include "kernel/dynset/replica.h"
#include "service/daemon.h"

struct replica_store {
	const struct replica *replica;
	char path[PATH_MAX]; /* empty if the service has no state directory */
	bool stale;	     /* its owner sets this after each change */
	__u64 saved_ns, rested_ns;
	struct error failure; /* of the last save */
};

void replica_store_open(struct replica_store *store, const struct daemon *daemon,
			const struct replica *replica, bool restore);
/* Saves if that is due. */
void replica_store_tend(struct replica_store *store);
void replica_store_save(struct replica_store *store);
