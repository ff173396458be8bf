/* The worker's half: a queue by rank, a cache of what has been asked, and a steady pace. */
#include <ares.h>
#include <errno.h>
#include <sodium.h>

#include "base/util.h"
#include "service/resolver/internal.h"
#include "service/worker.h"

#define PACE_MS 100
#define CACHE_SETS 32768
#define CACHE_WAYS 4
#define ANSWER_LASTS_S 3600
/* Also while it is being asked. */
#define FAILURE_LASTS_S 15

struct resolver_worker {
	const struct policy *policy;
	struct event_base *loop;
	struct candidates waiting;
	unsigned char key[crypto_shorthash_KEYBYTES];
	struct cached_lookup {
		__u32 tag;
		__u32 until_s;
	} cache[CACHE_SETS][CACHE_WAYS];
};

static __u32 uptime_s(void)
{
	return time_ns(CLOCK_MONOTONIC) / NS_PER_S;
}

/* Its entry; or else, with @claims, the one that would end first, which then has ended. */
static struct cached_lookup *cache_find(struct resolver_worker *worker, const struct prefix *host,
					bool claims)
{
	struct cached_lookup *set, *oldest;
	__u32 hash[2];

	crypto_shorthash((unsigned char *)hash, (const unsigned char *)host, sizeof(*host),
			 worker->key);
	oldest = set = worker->cache[hash[0] % CACHE_SETS];
	for (struct cached_lookup *it = set; it < set + CACHE_WAYS; it++) {
		if (it->tag == hash[1])
			return it;
		if (it->until_s < oldest->until_s)
			oldest = it;
	}
	if (!claims)
		return NULL;
	*oldest = (struct cached_lookup){ hash[1] };
	return oldest;
}

static bool is_cached(struct resolver_worker *worker, const struct prefix *host)
{
	const struct cached_lookup *cached = cache_find(worker, host, false);

	return cached && cached->until_s > uptime_s();
}

static void on_result(void *context, const struct lookup_result *result)
{
	if (result->outcome != LOOKUP_FAILED)
		cache_find(context, &result->host, true)->until_s = uptime_s() + ANSWER_LASTS_S;
	message_send(WORKER_CHANNEL, result, sizeof(*result), -1);
}

static void start_some(evutil_socket_t fd, short what, void *context)
{
	struct resolver_worker *worker = context;
	int due = LOOKUPS_PER_S * PACE_MS / 1000;

	while (due && worker->waiting.count) {
		struct prefix host = candidates_take(&worker->waiting);

		if (is_cached(worker, &host))
			continue;
		cache_find(worker, &host, true)->until_s = uptime_s() + FAILURE_LASTS_S;
		lookup_start(worker->loop, worker->policy, &host, on_result, worker);
		due--;
	}
}

static void on_message(void *context, const void *bytes, size_t size, int file)
{
	const struct candidates *offered = bytes;
	struct resolver_worker *worker = context;

	/* They come from another worker, so they are made whole first. */
	for (__u32 i = 0; i < MIN(offered->count, MAX_CANDIDATES); i++) {
		struct candidate_host it = offered->items[i];

		it.host = prefix_of(it.host.address, it.host.ipv6, it.host.ipv6 ? 128 : 32);
		if (!is_cached(worker, &it.host))
			candidates_add(&worker->waiting, it);
	}
}

int resolver_work(const struct policy *policy, struct event_base *loop, struct error *err)
{
	struct resolver_worker *worker;
	int ret = ares_library_init(ARES_LIB_INIT_ALL);

	if (ret)
		return error_set(err, -EIO, "c-ares: %s", ares_strerror(ret));
	worker = must(calloc(1, sizeof(*worker)));
	worker->policy = policy;
	worker->loop = loop;
	crypto_shorthash_keygen(worker->key);
	loop_every(loop, PACE_MS, start_some, worker);
	worker_serve(loop, on_message, worker);
}
