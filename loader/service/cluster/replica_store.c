#include "service/cluster/replica_store.h"

#include <fcntl.h>

#include "base/util.h"
#include "service/state/durable_file.h"

#define MIN_REST_NS NS_PER_S
#define REST_RATIO 19
/* The file also says when the node was last in touch. */
#define REFRESH_NS (600 * NS_PER_S)

void replica_store_open(struct replica_store *store, const struct daemon *daemon,
			const struct replica *replica, bool restore)
{
	struct error err;
	FILE *file;
	int fd;

	*store = (struct replica_store){ replica, .stale = true };
	if (!daemon->state_directory)
		return;
	snprintf(store->path, sizeof(store->path), "%s/%s.cluster", daemon->state_directory,
		 daemon->inst.iface.name);
	fd = restore ? open(store->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
	if (fd < 0)
		return;
	file = must(fdopen(fd, "r"));
	if (replica_restore(replica, file, &err))
		say("cluster: %s: %s; joining as a new node", store->path, err.text);
	fclose(file);
}

static void fill(FILE *file, const void *replica)
{
	replica_save(replica, file);
}

void replica_store_save(struct replica_store *store)
{
	__u64 start_ns = time_ns(CLOCK_MONOTONIC);

	store->failure = (struct error){};
	store->stale = store->path[0] &&
		       durable_file_write(store->path, fill, store->replica, &store->failure);
	store->saved_ns = time_ns(CLOCK_MONOTONIC);
	store->rested_ns =
		store->saved_ns + MAX(MIN_REST_NS, REST_RATIO * (store->saved_ns - start_ns));
}

void replica_store_tend(struct replica_store *store)
{
	if (time_ns(CLOCK_MONOTONIC) >=
	    (store->stale ? store->rested_ns : store->saved_ns + REFRESH_NS))
		replica_store_save(store);
}
