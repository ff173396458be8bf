/* The last confirmed policy, with its lists as they were read, for a boot at which the file fails.
 */
#pragma once

#include "kernel/generation.h"

struct last_good {
	struct policy *policy;
	struct lists lists;
	__u8 unconfirmed[DIGEST_BYTES]; /* see struct control */
};

/* Of the program with that ID. It is slow, unless the file is already up to date. */
int last_good_write(const char *directory, const char *ifname, __u32 program_id, struct error *err);

/* -ENOENT if there is none. Free @saved whatever it returns. */
int last_good_read(const char *directory, const char *ifname, struct last_good *saved,
		   struct error *err);
void last_good_free(struct last_good *saved);

/* Changes whenever what would be saved may have. */
struct last_good_key {
	__u32 program_id;
	__u8 lists[DIGEST_BYTES], unconfirmed[DIGEST_BYTES];
};

/* Makes @key that of @gen, and returns whether it was another. */
bool last_good_key_update(struct last_good_key *key, const struct generation *gen);
