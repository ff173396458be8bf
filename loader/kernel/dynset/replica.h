/*
 * The latest version of each shared entry that this node knows of: see maps/replica.h. Only the
 * service writes it. docs/dev/architecture.md says why all replicas come to agree.
 */
#pragma once

#include <stdio.h>

#include "kernel/dynset/dynset.h"
#include "maps/replica.h"

#define DAY_MS 86400000ULL
/* A node that was away for longer may hold entries whose ends everyone else has forgotten. */
#define MAX_ABSENCE_MS (7 * DAY_MS)
/* An edit may wait out one node's absence before it reaches Redis, and then another's. */
#define REMEMBER_MS (2 * MAX_ABSENCE_MS)

struct entry_id entry_id(const struct dynset_entry *entry);
bool entry_may_spread(const struct policy *policy, const struct dynset_entry *entry);
/* These are each node's own. */
bool entry_is_permanent_member(const struct dynset_entry *entry);

struct replica {
	union replica_set *sets;
	struct replica_position *position;
	int journal;
	__u64 changes; /* of the dynset, when the last pass began */
	__u64 due_ns;
};

/* One that belonged to another cluster is emptied. Returns 1 if it is new. */
int replica_open(const struct generation *gen, struct replica *replica, struct error *err);
void replica_close(struct replica *replica);

int version_compare(const struct version *a, const struct version *b);

struct replica_record *replica_find(const struct replica *replica, const struct entry_id *id);
/* Makes a blank record if there is none. NULL if all its places hold entries that are in force. */
struct replica_record *replica_claim(const struct replica *replica, const struct entry_id *id,
				     __u64 now_ms);

#define for_each_record(replica, record)                                  \
	for (struct replica_record * (record) = (replica)->sets->records; \
	     (void *)(record) < (void *)(replica)->position; (record)++)  \
		if ((record)->version.stamp_us)

/* Whether it is from before a long absence, and Redis has not been seen to have it. */
bool record_is_stale(const struct replica *replica, const struct replica_record *record);

void replica_mark_all_unsent(const struct replica *replica);
/* Whether that very version waits to be sent. */
bool replica_is_unsent(const struct replica *replica, const struct version *version);

enum news {
	NEWS_SAME,
	NEWS_OLDER, /* so the replica's own version now waits to be sent */
	NEWS_NEWER, /* for replica_reconcile() to take */
};

/* Redis has this version. */
enum news replica_hear(const struct replica *replica, const struct version *version);

struct replica_item {
	struct version version;
	struct dynset_entry entry; /* if its expiry is not 0; one that is over needs only its ID */
	bool imported;		   /* from a node of version 0.1.0, so Redis has no record of it */
};

struct replica_items {
	struct replica_item *items;
	size_t count;
};

void replica_items_add(struct replica_items *list, const struct replica_item *item);
void replica_items_clear(struct replica_items *list);

struct reconciliation {
	__u64 offset_ns; /* from the kernel's clock to Redis's */
	const struct replica_items *inbox;
	struct replica_items *outbox; /* replaced by versions that wait to be sent, or NULL */
	bool drops_stale;

	/* These are set. */
	bool more_unsent; /* than the outbox took */
	size_t missing;	  /* live versions whose entries were lost, or found no room */
	struct error no_room;
};

/*
 * Stamps the edits and penalties made here, takes the newer versions of the inbox, and makes the
 * dynset follow. It is one pass over each, under the instance's lock, and is safe to repeat.
 */
int replica_reconcile(struct replica *replica, const struct generation *gen,
		      struct reconciliation *job, struct error *err);
/* Whether the dynset may have changed since the last pass. It makes no system call. */
bool replica_is_due(const struct replica *replica, const struct generation *gen);
/* The same since the last call, for when no pass can be made. The next pass stays due. */
bool replica_take_change(struct replica *replica, const struct generation *gen);

/* The versions and the waiting edits, for after a reboot. */
void replica_save(const struct replica *replica, FILE *file);
int replica_restore(const struct replica *replica, FILE *file, struct error *err);
