/* Sharing counts and bans with other nodes through Redis, which no packet ever waits for. */
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "base/util.h"
#include "kernel/state/cluster_sync.h"
#include "kernel/state/rates.h"
#include "kernel/state/throttle.h"
#include "service/cluster/internal.h"
#include "service/events/events.h"
#include "service/metrics/exposition.h"
#include "service/services.h"

#define SYNC_MS 50
#define COMPARE_NS NS_PER_S
#define RECONNECT_NS (250 * NS_PER_MS)
/* After this long with no answer, the node is on its own. */
#define SILENCE_NS NS_PER_S
#define THROTTLE_MS 2000
/* Older amounts are not sent again: the debt that they made has long been paid. */
#define RETRY_NS (5 * NS_PER_S)
/* The worker's own timeouts are shorter, but a server that drips bytes never meets them. */
#define STUCK_NS (10 * NS_PER_S)
/* After a restart of Redis, the nodes come back one by one. */
#define FEWER_NODES_NS NS_PER_S
#define CLOCK_JITTER_NS ((__s64)NS_PER_MS)

struct cluster {
	struct daemon *daemon;
	struct worker *worker;
	struct counts *counts;
	struct ban_sync *ban_sync;

	struct sync_request request;
	bool unanswered; /* it is to be asked again */
	bool connected;	 /* as far as the worker knows */
	__u64 made_ns;	 /* of the request */
	__u64 sent_ns;	 /* or 0, if the worker is free */
	__u64 retry_ns, started_ns, nodes_ns, compare_ns;

	struct peer_report peers;
	bool alone;
	struct error failure;
	__u64 syncs, failures;
};

static void fail(struct cluster *cluster, const struct error *why)
{
	cluster->failure = *why;
	cluster->failures++;
	cluster->connected = false;
	cluster->retry_ns = time_ns(CLOCK_MONOTONIC) + RECONNECT_NS;
}

/* Alone, a node keeps to its share of each cap. A source may have all its traffic here. */
static void hold_shares(struct cluster *cluster, bool alone)
{
	const struct generation *gen = cluster->daemon->inst.gen;
	__u32 nodes = cluster_state_read(gen).nodes;

	if (!nodes)
		nodes = MAX(gen->policy->cluster.nodes, 1);
	for (int i = 0; i < gen->policy->limit_count; i++) {
		const struct limit *limit = &gen->policy->limits[i];

		if (alone && limit->clustered && limit->per != PER_SOURCE)
			throttle_set(gen, i, THROTTLE_CLUSTER, 1.0 / nodes, THROTTLE_MS);
		else
			throttle_clear(gen, i, THROTTLE_CLUSTER);
	}
}

static void take_stock(struct cluster *cluster, __u64 now_ns)
{
	const struct generation *gen = cluster->daemon->inst.gen;
	const char *why = cluster->failure.text[0] ? cluster->failure.text : "it does not answer";
	bool alone = !cluster_is_connected(gen);

	if (alone && !cluster->syncs && now_ns < cluster->started_ns + SILENCE_NS)
		return;
	hold_shares(cluster, alone);
	if (alone == cluster->alone)
		return;
	cluster->alone = alone;
	if (alone)
		say("cluster: no Redis at %s: %s; limiting alone", gen->policy->cluster.redis, why);
	else
		say("cluster: Redis is back");
	events_emit(cluster->daemon, json_pack("{ss sb}", "event", "cluster", "joined", !alone));
}

static int connect_unix(const char *path, struct error *err)
{
	struct sockaddr_un address = { AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), ret;

	memcpy(address.sun_path, path, strlen(path));
	if (fd >= 0 && !connect(fd, (struct sockaddr *)&address, sizeof(address)) &&
	    !fcntl(fd, F_SETFL, 0))
		return fd;
	ret = error_set(err, -errno, "%s", strerror(errno));
	close_fd(&fd);
	return ret;
}

static int read_rates(const struct generation *gen, struct sync_request *request, struct error *err)
{
	int ret = 0;

	for (int i = 0; i < gen->policy->limit_count; i++) {
		const struct limit *limit = &gen->policy->limits[i];

		for (int cls = 0; !ret && limit->clustered && cls < limit->nr_classes; cls++)
			ret = rate_class_read_effective(gen, i, cls, &request->rates[i][cls], err);
	}
	return ret;
}

static void ask(struct cluster *cluster, __u64 now_ns)
{
	const struct generation *gen = cluster->daemon->inst.gen;
	struct sync_request *request = &cluster->request;
	const char *redis = gen->policy->cluster.redis;
	struct error err;
	int fd = -1;

	if (!cluster->unanswered) {
		request->sequence++;
		cluster->made_ns = now_ns;
		cluster->unanswered = true;
		if (counts_ask(cluster->counts, gen, request, &err))
			daemon_complain(cluster->daemon, &cluster_service, &err);
	} else if (now_ns > cluster->made_ns + RETRY_NS) {
		request->bucket_count = 0;
	}
	request->compares = now_ns >= cluster->compare_ns && !read_rates(gen, request, &err);
	memcpy(request->pass_key, cluster->daemon->pass_key, TOKEN_KEY_BYTES);
	ban_sync_ask(cluster->ban_sync, request);
	if (*redis == '/' && !cluster->connected && (fd = connect_unix(redis, &err)) < 0)
		fail(cluster, &err);
	else if (!worker_send(cluster->worker, request, sync_size(request), fd))
		cluster->sent_ns = now_ns;
	close_fd(&fd);
}

static void note_cluster(struct cluster *cluster, const struct sync_reply *reply, __u64 now_ns)
{
	struct cluster_state state = cluster_state_read(cluster->daemon->inst.gen);
	__u32 nodes = MAX(1, MIN(reply->nodes, MAX_NODES));
	__s64 step_ns = (__s64)(reply->wall_offset_ns - state.wall_offset_ns);

	if (nodes >= state.nodes || now_ns > cluster->nodes_ns + FEWER_NODES_NS) {
		state.nodes = nodes;
		cluster->nodes_ns = now_ns;
	}
	/* The time on the way back makes the offset too small, so only a quick answer lowers it. */
	if (!state.wall_offset_ns || step_ns > CLOCK_JITTER_NS ||
	    step_ns < -(CLOCK_JITTER_NS + (__s64)(now_ns - cluster->sent_ns)))
		state.wall_offset_ns = reply->wall_offset_ns;
	state.connected_until_ns = now_ns + SILENCE_NS;
	cluster_state_write(cluster->daemon->inst.gen, state);
}

static void settle(struct cluster *cluster, const struct sync_reply *reply, __u64 now_ns)
{
	struct sync_request *request = &cluster->request;
	struct error err;

	if (!cluster->connected)
		cluster->nodes_ns = now_ns;
	note_cluster(cluster, reply, now_ns);
	cluster->syncs++;
	cluster->connected = true;
	cluster->unanswered = reply->unknown;
	cluster->failure = (struct error){};
	if (request->compares) {
		cluster->peers = reply->peers;
		cluster->compare_ns = now_ns + COMPARE_NS;
	}
	if (!sodium_is_zero(reply->pass_key, TOKEN_KEY_BYTES))
		memcpy(cluster->daemon->pass_key, reply->pass_key, TOKEN_KEY_BYTES);
	if (counts_settle(cluster->daemon->inst.gen, request, reply, &err))
		daemon_complain(cluster->daemon, &cluster_service, &err);
	ban_sync_settle(cluster->ban_sync, request, reply);
}

static void on_reply(void *context, const void *bytes, size_t size)
{
	__u64 now_ns = time_ns(CLOCK_MONOTONIC);
	const struct sync_reply *reply = bytes;
	struct cluster *cluster = context;
	struct error why;

	if (size < offsetof(struct sync_reply, items) || size != sync_size(reply) ||
	    reply->item_count > SYNC_ITEMS || !cluster->sent_ns)
		return;
	if (reply->failure.text[0]) {
		error_set(&why, -EIO, "%.*s", 300, reply->failure.text);
		fail(cluster, &why);
	} else {
		settle(cluster, reply, now_ns);
	}
	cluster->sent_ns = 0;
	take_stock(cluster, now_ns);
	if (ban_sync_tend(cluster->ban_sync) && cluster->connected)
		ask(cluster, time_ns(CLOCK_MONOTONIC));
}

static void on_worker(void *context, struct worker *worker)
{
	struct cluster *cluster = context;

	cluster->sent_ns = 0;
	cluster->connected = false;
}

static void tick(void *context)
{
	__u64 now_ns = time_ns(CLOCK_MONOTONIC);
	struct cluster *cluster = context;

	take_stock(cluster, now_ns);
	/* What a node admits alone is within its share, and is not charged again afterwards. */
	counts_collect(cluster->counts, !cluster->alone);
	if (cluster->sent_ns && now_ns > cluster->sent_ns + STUCK_NS)
		worker_restart(cluster->worker);
	/* A pass replaces the outbox, of which a request that is under way has a part. */
	if (cluster->sent_ns)
		return;
	ban_sync_tend(cluster->ban_sync);
	if (now_ns >= cluster->retry_ns)
		ask(cluster, time_ns(CLOCK_MONOTONIC));
}

static int read_password(const char *path, char password[PASSWORD_SIZE], struct error *err)
{
	FILE *file = *path ? fopen(path, "re") : NULL;
	char line[PASSWORD_SIZE + 1] = "";
	size_t length;

	if (*path && !file)
		return error_system(err, -errno, "%s", path);
	if (file && !fgets(line, sizeof(line), file))
		*line = '\0';
	if (file)
		fclose(file);
	length = strcspn(line, "\r\n");
	if (*path && (!length || length >= PASSWORD_SIZE))
		return error_set(err, -EINVAL,
				 "%s: its first line must be a password of up to %d characters",
				 path, PASSWORD_SIZE - 1);
	snprintf(password, PASSWORD_SIZE, "%.*s", (int)length, line);
	return 0;
}

static int check(const struct policy *policy, const struct policy *running, struct error *err)
{
	char password[PASSWORD_SIZE];

	return read_password(policy->cluster.password_file, password, err);
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct cluster *cluster = *state;
	const struct generation *gen = daemon->inst.gen;
	int ret = read_password(gen->policy->cluster.password_file, cluster->request.password, err)
			  ?: ban_sync_open(daemon, &cluster->ban_sync, err)
			  ?: counts_open(gen, &cluster->counts, err);

	if (ret) {
		ban_sync_close(cluster->ban_sync);
		return ret;
	}
	cluster->started_ns = time_ns(CLOCK_MONOTONIC);
	/* A service that restarts is the same node, and its numbers go on from the last one's. */
	cluster_node_name(gen, cluster->request.node, NODE_SIZE);
	cluster->request.sequence = cluster->started_ns / 1000;
	cluster->worker = worker_start(daemon, &cluster_service, cluster, NULL, 0);
	return 0;
}

/* The worker numbers limits as its own policy does. */
static bool follow(void *state, const struct generation *old)
{
	struct cluster *cluster = state;
	const struct generation *gen = cluster->daemon->inst.gen;
	struct counts *counts;
	struct error ignored;

	if (counts_open(gen, &counts, &ignored))
		return false;
	counts_close(cluster->counts);
	cluster->counts = counts;
	cluster->request.bucket_count = 0;
	cluster->compare_ns = 0;
	ban_sync_reconsider(cluster->ban_sync);
	worker_restart(cluster->worker);
	return true;
}

static void reread(void *state)
{
	struct cluster *cluster = state;
	struct error err;

	ban_sync_reconsider(cluster->ban_sync);
	if (read_password(cluster->daemon->inst.gen->policy->cluster.password_file,
			  cluster->request.password, &err))
		daemon_complain(cluster->daemon, &cluster_service, &err);
}

static void diagnose_peers(const struct peer_report *peers, struct faults *faults)
{
	for (__u32 i = 0; i < MIN(peers->differing, NAMED_PEERS); i++)
		faults_add(faults, "cluster", "%.*s; give every node the same shared limits",
			   (int)sizeof(*peers->differences), peers->differences[i]);
	if (peers->differing > NAMED_PEERS)
		faults_add(faults, "cluster", "the shared limits of %u more nodes differ too",
			   peers->differing - NAMED_PEERS);
}

static void diagnose(void *state, struct faults *faults)
{
	const struct cluster *cluster = state;
	const struct generation *gen = cluster->daemon->inst.gen;

	if (!cluster_is_connected(gen))
		faults_add(faults, "cluster",
			   "no Redis at %s: %s; this node limits alone until that is mended",
			   gen->policy->cluster.redis,
			   cluster->failure.text[0] ? cluster->failure.text : "it does not answer");
	else
		diagnose_peers(&cluster->peers, faults);
	ban_sync_diagnose(cluster->ban_sync, faults);
}

static void measure(void *state, struct exposition *out)
{
	const struct cluster *cluster = state;

	expose_family(out, "cluster_joined", "1 while this node exchanges counts with Redis.");
	expose_count(out, NULL, cluster_is_connected(cluster->daemon->inst.gen));
	expose_family(out, "cluster_nodes", "The nodes that Redis last told of.");
	expose_count(out, NULL, cluster_state_read(cluster->daemon->inst.gen).nodes);
	expose_family(out, "cluster_exchanges_total", "Round trips to Redis.");
	expose_count(out, LABELS("result", "ok"), cluster->syncs);
	expose_count(out, LABELS("result", "failed"), cluster->failures);
}

static void stop(void *state)
{
	struct cluster *cluster = state;
	struct cluster_state last = cluster_state_read(cluster->daemon->inst.gen);

	last.connected_until_ns = 0;
	cluster_state_write(cluster->daemon->inst.gen, last);
	hold_shares(cluster, false);
	worker_stop(cluster->worker);
	counts_close(cluster->counts);
	ban_sync_close(cluster->ban_sync);
	sodium_memzero(cluster->request.password, PASSWORD_SIZE);
}

const struct service cluster_service = {
	.name = "cluster",
	.section = "cluster",
	.without = "talks to Redis, so this node limits alone",
	.check = check,
	.size = sizeof(struct cluster),
	.start = start,
	.tick = tick,
	.tick_ms = SYNC_MS,
	.follow = follow,
	.reread = reread,
	.diagnose = diagnose,
	.measure = measure,
	.stop = stop,
	.work = sync_work,
	.on_message = on_reply,
	.on_worker = on_worker,
	.dials = true,
};
