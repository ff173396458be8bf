/*
 * A swarm has more addresses than there are lookups, so each client has a rank. It rises if the
 * client comes back, calls itself a robot, or is the neighbour of one that is verified. Those only
 * decide who is looked up first: none of them makes a member.
 */
#include "service/resolver/sightings.h"

#include <sodium.h>

#include "base/util.h"
#include "service/worker.h"

#define SIGHTING_ORDER 16
#define SEND_MS 100
/* Counts start afresh this often, so that a client is offered again if its lookup was lost. */
#define FORGET_MS 30000

#define MAX_RANK_FOR_RETURNS 3
#define RANK_FOR_CLAIM (MAX_RANK_FOR_RETURNS + 1)
#define RANK_FOR_NEIGHBOUR (2 * RANK_FOR_CLAIM)
#define NEIGHBOURHOOD_IPV4 24
#define NEIGHBOURHOOD_IPV6 48

struct sightings {
	__u64 key[3];
	struct sighting {
		__u16 tag, count;
	} seen[1 << SIGHTING_ORDER];
	struct candidates offered;
	struct verified_hosts verified;
};

static void send_offered(evutil_socket_t fd, short what, void *context)
{
	struct sightings *sightings = context;

	if (sightings->offered.count)
		message_send(WORKER_CHANNEL, &sightings->offered, sizeof(sightings->offered), -1);
	sightings->offered.count = 0;
}

static void forget(evutil_socket_t fd, short what, void *context)
{
	struct sightings *sightings = context;

	randombytes_buf(sightings->key, sizeof(sightings->key));
}

struct sightings *sightings_start(const struct policy *policy, struct event_base *loop)
{
	struct sightings *sightings;

	if (!policy_dns_groups(policy))
		return NULL;
	sightings = must(calloc(1, sizeof(*sightings)));
	forget(-1, 0, sightings);
	loop_every(loop, SEND_MS, send_offered, sightings);
	loop_every(loop, FORGET_MS, forget, sightings);
	return sightings;
}

static __u64 mix(__u64 a, __u64 b)
{
	unsigned __int128 product = (unsigned __int128)a * b;

	return (__u64)product ^ (__u64)(product >> 64);
}

/* How often it has come of late, this time included. */
static __u16 count_sighting(struct sightings *sightings, const struct prefix *host)
{
	const __u64 *key = sightings->key;
	__u64 hash = mix(mix(host->address.high ^ key[0], host->address.low ^ key[1]), key[2]);
	struct sighting *seen = &sightings->seen[hash >> (64 - SIGHTING_ORDER)];

	if (seen->tag != (__u16)hash || !++seen->count)
		*seen = (struct sighting){ (__u16)hash, 1 };
	return seen->count;
}

static bool claims_to_be_robot(struct slice agent)
{
	static const char *const words[] = { "bot", "http", "google" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (memmem(agent.text, agent.length, words[i], strlen(words[i])))
			return true;
	return false;
}

static bool has_verified_neighbour(const struct verified_hosts *verified, const struct prefix *host)
{
	struct prefix network = prefix_of(host->address, host->ipv6,
					  host->ipv6 ? NEIGHBOURHOOD_IPV6 : NEIGHBOURHOOD_IPV4);
	const struct verified_host *next = verified_seek(verified, &network);

	return next < verified->items + verified->count && prefix_contains(&network, &next->host);
}

__u64 sightings_note(struct sightings *sightings, const struct prefix *client, struct slice agent)
{
	struct candidate_host candidate;
	__u16 count;

	if (!sightings || !client->address.high || host_is_loopback(client))
		return 0;
	candidate.host = prefix_as_client(*client);
	count = count_sighting(sightings, &candidate.host);
	if (powerof2(count)) {
		candidate.rank = MIN(__builtin_ctz(count), MAX_RANK_FOR_RETURNS);
		if (claims_to_be_robot(agent))
			candidate.rank += RANK_FOR_CLAIM;
		if (has_verified_neighbour(&sightings->verified, &candidate.host))
			candidate.rank += RANK_FOR_NEIGHBOUR;
		candidates_add(&sightings->offered, candidate);
	}
	return verified_groups(&sightings->verified, &candidate.host);
}

bool sightings_hear(struct sightings *sightings, const void *bytes, size_t size)
{
	if (size != sizeof(struct verified_hosts))
		return false;
	if (sightings)
		memcpy(&sightings->verified, bytes, size);
	return true;
}
