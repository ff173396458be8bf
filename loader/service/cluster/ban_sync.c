/* Keeping this node's replica of the shared bans and timed members in step with Redis. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/util.h"
#include "kernel/state/cluster_sync.h"
#include "service/cluster/internal.h"
#include "service/state/durable_file.h"

#define MAX_INBOX 32768
/* Time spent resting, for each unit of time spent in a pass. */
#define REST_RATIO 2
#define REFETCH_NS (10 * NS_PER_S)
/* The file also says when the node was last in touch. */
#define REFRESH_NS (600 * NS_PER_S)
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

/* The replica is saved beside the state file, so that a reboot forgets no edit and revives no ban.
 */
struct replica_store {
	char path[PATH_MAX]; /* empty if the service has no state directory */
	bool stale;
	__u64 saved_ns, rested_ns;
	struct error failure; /* of the last save */
};

struct ban_sync {
	struct daemon *daemon;
	struct replica replica;
	struct replica_store store;

	struct replica_items inbox, outbox;
	size_t sent, asked; /* of the outbox: what Redis has, and what it has been asked to take */
	__u64 cursor;	    /* ahead of the position's by the inbox */
	bool behind;	    /* Redis has more to tell */
	bool pulled;	    /* it has told all since the node last started over */
	bool wants_pass;
	bool more_unsent;
	bool wants_refetch;
	__u64 rested_ns, refetch_ns;
	struct error no_room, failure; /* of the last pass */
};

static void open_store(struct ban_sync *sync, bool restore)
{
	const struct daemon *daemon = sync->daemon;
	struct replica_store *store = &sync->store;
	struct error err;
	FILE *file;
	int fd;

	store->stale = true;
	if (!daemon->state_directory)
		return;
	snprintf(store->path, sizeof(store->path), "%s/%s.cluster", daemon->state_directory,
		 daemon->ifname);
	fd = restore ? open(store->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
	if (fd < 0)
		return;
	file = must(fdopen(fd, "r"));
	if (replica_restore(&sync->replica, file, &err))
		say("cluster: %s: %s; joining as a new node", store->path, err.text);
	fclose(file);
}

static void write_replica(FILE *file, const void *replica)
{
	replica_save(replica, file);
}

static void save(struct replica_store *store, const struct replica *replica)
{
	__u64 start_ns = time_ns(CLOCK_MONOTONIC);

	store->failure = (struct error){};
	store->stale = store->path[0] &&
		       durable_file_write(store->path, write_replica, replica, &store->failure);
	store->saved_ns = time_ns(CLOCK_MONOTONIC);
	store->rested_ns = durable_file_rest_until_ns(start_ns);
}

int ban_sync_open(struct daemon *daemon, struct ban_sync **result, struct error *err)
{
	struct ban_sync *sync = must(calloc(1, sizeof(*sync)));
	int is_new = replica_open(daemon->inst.gen, &sync->replica, err);

	if (is_new < 0) {
		free(sync);
		return is_new;
	}
	sync->daemon = daemon;
	open_store(sync, is_new);
	sync->cursor = sync->replica.position->cursor;
	ban_sync_reconsider(sync);
	*result = sync;
	return 0;
}

void ban_sync_close(struct ban_sync *sync)
{
	if (!sync)
		return;
	save(&sync->store, &sync->replica);
	replica_close(&sync->replica);
	replica_items_clear(&sync->inbox);
	replica_items_clear(&sync->outbox);
	free(sync);
}

void ban_sync_reconsider(struct ban_sync *sync)
{
	sync->wants_refetch |= sync->replica.position->refused;
	sync->refetch_ns = 0;
	sync->wants_pass = true;
}

static int reconcile(struct ban_sync *sync, __u64 offset_ns, struct error *err)
{
	struct replica_position *position = sync->replica.position;
	bool caught_up = position->phase == REPLICA_CAUGHT_UP || sync->pulled;
	/* Nothing is sent before all is heard: most of it is usually there. */
	struct reconciliation job = { offset_ns, &sync->inbox, caught_up ? &sync->outbox : NULL,
				      .drops_stale = caught_up };
	int ret = daemon_lock(sync->daemon, err);

	if (ret)
		return ret;
	sync->sent = sync->asked = 0;
	ret = replica_reconcile(&sync->replica, sync->daemon->inst.gen, &job, err);
	daemon_unlock(sync->daemon);
	if (ret)
		return ret;
	if (caught_up) {
		position->stale_before_us = 0;
		position->phase = REPLICA_CAUGHT_UP;
	}
	replica_items_clear(&sync->inbox);
	position->cursor = sync->cursor;
	position->refused |= !!job.missing;
	sync->wants_refetch |= job.missing;
	sync->more_unsent = job.more_unsent;
	sync->wants_pass = false;
	if (job.no_room.text[0])
		sync->no_room = job.no_room;
	return 0;
}

static bool has_cause(const struct ban_sync *sync)
{
	/* A pass costs the same for one entry as for thousands, so a long pull fills the inbox. */
	if (sync->inbox.count && (!sync->behind || sync->inbox.count >= MAX_INBOX))
		return true;
	if (sync->sent < sync->outbox.count || sync->behind)
		return !cluster_is_connected(sync->daemon->inst.gen) &&
		       replica_is_due(&sync->replica, sync->daemon->inst.gen);
	return sync->wants_pass || sync->more_unsent ||
	       replica_is_due(&sync->replica, sync->daemon->inst.gen);
}

bool ban_sync_tend(struct ban_sync *sync)
{
	const struct generation *gen = sync->daemon->inst.gen;
	__u64 offset_ns = cluster_state_read(gen).wall_offset_ns;
	__u64 start_ns = time_ns(CLOCK_MONOTONIC), cost_ns;
	struct error err;

	/* Until Redis has told the time, edits wait in the journal. */
	if (offset_ns && start_ns >= sync->rested_ns && has_cause(sync)) {
		int ret;

		cost_ns = time_ns(CLOCK_THREAD_CPUTIME_ID);
		ret = reconcile(sync, offset_ns, &err);
		cost_ns = time_ns(CLOCK_THREAD_CPUTIME_ID) - cost_ns;
		sync->rested_ns = start_ns + (1 + REST_RATIO) * cost_ns;
		sync->store.stale |= !ret;
		if (ret != -EAGAIN)
			sync->failure = ret ? err : (struct error){};
	} else if (!offset_ns) {
		sync->store.stale |= replica_take_change(&sync->replica, gen);
	}
	if (time_ns(CLOCK_MONOTONIC) >=
	    (sync->store.stale ? sync->store.rested_ns : sync->store.saved_ns + REFRESH_NS))
		save(&sync->store, &sync->replica);
	return sync->sent < sync->outbox.count || (sync->behind && sync->inbox.count < MAX_INBOX);
}

void ban_sync_ask(struct ban_sync *sync, struct sync_request *request)
{
	struct replica_position *position = sync->replica.position;
	__u64 now_ns = time_ns(CLOCK_MONOTONIC);

	if (sync->wants_refetch && position->phase == REPLICA_CAUGHT_UP &&
	    now_ns >= sync->refetch_ns) {
		position->cursor = sync->cursor = 0;
		position->refused = sync->wants_refetch = false;
		sync->refetch_ns = now_ns + REFETCH_NS;
	}
	memcpy(request->epoch, position->epoch, EPOCH_SIZE);
	request->acked = position->acked;
	request->cursor = sync->cursor;
	request->importing = position->phase == REPLICA_IMPORTING;
	request->wanted = sync->inbox.count < MAX_INBOX ? SYNC_ITEMS : 0;
	request->item_count = 0;
	for (sync->asked = sync->sent;
	     sync->asked < sync->outbox.count && request->item_count < SYNC_ITEMS; sync->asked++)
		if (replica_is_unsent(&sync->replica, &sync->outbox.items[sync->asked].version))
			request->items[request->item_count++] = sync->outbox.items[sync->asked];
	request->settles = position->phase == REPLICA_CAUGHT_UP &&
			   sync->asked == sync->outbox.count && !sync->more_unsent;
}

/* Redis does not have all that it once acknowledged, or the node has not been there for days. */
static void start_over(struct ban_sync *sync, const struct sync_reply *reply)
{
	struct replica_position *position = sync->replica.position;
	__u64 now_ms = reply->wall_ns / NS_PER_MS;
	/* If no node has told Redis its state, there is none to adopt. */
	bool adopts = reply->settled && position->synced_ms &&
		      position->synced_ms + MAX_ABSENCE_MS <= now_ms;

	replica_mark_all_unsent(&sync->replica);
	replica_items_clear(&sync->outbox);
	position->stale_before_us = adopts ? (now_ms - MAX_ABSENCE_MS) * 1000 : 0;
	position->phase = REPLICA_IMPORTING;
	position->cursor = sync->cursor = 0;
	position->acked = 0;
	snprintf(position->epoch, EPOCH_SIZE, "%.*s", EPOCH_SIZE - 1, reply->epoch);
	sync->sent = sync->asked = 0;
	sync->pulled = false;
	sync->behind = true;
	if (adopts)
		say("cluster: this node was away for over seven days, and adopts the cluster's "
		    "bans");
}

static bool is_name(const char name[NAME_SIZE])
{
	return !name[NAME_SIZE - 1] && !name[strspn(name, NAME_CHARACTERS)];
}

static bool is_well_formed(const struct dynset_entry *entry)
{
	const struct prefix *prefix = &entry->prefix;

	return *(const __u8 *)&prefix->ipv6 <= 1 && prefix->length <= (prefix->ipv6 ? 128 : 32) &&
	       !address_compare(prefix->address,
				prefix_of(prefix->address, prefix->ipv6, prefix->length).address) &&
	       is_name(entry->group) && is_name(entry->limit) && entry->ports.count >= 0 &&
	       entry->ports.count <= MAX_PORT_RANGES;
}

static void hear(struct ban_sync *sync, const struct replica_item *told, bool imported)
{
	struct replica_item item = { told->version, told->entry, imported };
	enum news news = NEWS_NEWER;

	if (!item.version.stamp_us || (item.entry.until_ns && !is_well_formed(&item.entry)))
		return;
	if (item.entry.until_ns)
		item.version.id = entry_id(&item.entry);
	if (!imported)
		news = replica_hear(&sync->replica, &item.version);
	if (news == NEWS_NEWER)
		replica_items_add(&sync->inbox, &item);
	sync->wants_pass |= news == NEWS_OLDER;
}

void ban_sync_settle(struct ban_sync *sync, const struct sync_request *request,
		     const struct sync_reply *reply)
{
	struct replica_position *position = sync->replica.position;

	if (reply->unknown) {
		start_over(sync, reply);
		return;
	}
	position->acked = request->sequence;
	for (__u32 i = 0; i < request->item_count; i++)
		replica_hear(&sync->replica, &request->items[i].version);
	sync->sent = sync->asked;
	if (sync->sent == sync->outbox.count) {
		replica_items_clear(&sync->outbox);
		sync->sent = sync->asked = 0;
	}
	for (__u32 i = 0; i < MIN(reply->item_count, request->wanted); i++)
		hear(sync, &reply->items[i], request->importing);
	sync->cursor = reply->cursor;
	sync->behind = reply->behind;

	if (request->importing && !sync->behind) {
		position->cursor = sync->cursor = 0;
		position->phase = REPLICA_PULLING;
		sync->behind = true;
	} else if (!sync->behind && position->phase == REPLICA_PULLING) {
		sync->pulled = sync->wants_pass = true;
	} else if (!sync->behind) {
		position->synced_ms = reply->wall_ns / NS_PER_MS;
	}
	if (!sync->inbox.count)
		position->cursor = sync->cursor;
	if (!sync->behind && !sync->inbox.count && !sync->wants_refetch &&
	    !replica_is_due(&sync->replica, sync->daemon->inst.gen))
		sync->no_room = (struct error){};
}

void ban_sync_diagnose(const struct ban_sync *sync, struct faults *faults)
{
	if (sync->failure.text[0])
		faults_add(faults, "cluster", "bans are not being shared: %s", sync->failure.text);
	if (sync->no_room.text[0])
		faults_add(faults, "cluster", "this node lacks some of the cluster's entries: %s",
			   sync->no_room.text);
	if (sync->store.failure.text[0])
		faults_add(faults, "cluster",
			   "%s; edits that Redis has not heard of will not survive a reboot",
			   sync->store.failure.text);
}
