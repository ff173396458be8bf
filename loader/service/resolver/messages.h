/* What the daemon and the workers that see requests tell each other about groups with `dns`. */
#pragma once

#include "policy/dns_groups.h"

#define MAX_CANDIDATES 256
#define MAX_VERIFIED 4096

/* Clients that may be worth a lookup. When it is full, it keeps those of the highest rank. */
struct candidates {
	__u32 count;
	__u32 least_rank; /* of them all, if it is full */
	struct candidate_host {
		struct prefix host;
		__u32 rank;
	} items[MAX_CANDIDATES];
};

void candidates_add(struct candidates *candidates, struct candidate_host candidate);
/* Takes out the one of the highest rank. There must be one. */
struct prefix candidates_take(struct candidates *candidates);

/* The single addresses among those groups' live members, in the order of host_compare(). */
struct verified_hosts {
	__u64 count;
	struct verified_host {
		struct prefix host;
		__u64 groups; /* a bit for each */
	} items[MAX_VERIFIED];
};

/* The first that does not come before @host, or the end. */
const struct verified_host *verified_seek(const struct verified_hosts *all,
					  const struct prefix *host);
__u64 verified_groups(const struct verified_hosts *all, const struct prefix *host);
