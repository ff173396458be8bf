/* The only process that talks to Redis. It may block: the host does not wait for it. */
#include <endian.h>
#include <errno.h>
#include <hiredis/hiredis.h>
#include <stdarg.h>
#include <string.h>
#include <sys/resource.h>

#include "base/util.h"
#include "service/cluster/sync.h"
#include "service/entry_json.h"

#define TIMEOUT ((struct timeval){ .tv_sec = 1 })
/* hiredis allocates whatever a reply asks it to. */
#define MAX_MEMORY_BYTES (128 << 20)
#define MAX_WORDS (16 + SYNC_BUCKETS + 2 * SYNC_ENTRIES)
#define DIGEST_SIZE 41

extern const char sync_script[];
__asm__(".pushsection .rodata\n"
	"sync_script: .incbin \"loader/service/cluster/sync.lua\"\n"
	".byte 0\n"
	".popsection");

struct redis_client {
	const struct policy *policy;
	redisContext *redis;
	char script[DIGEST_SIZE];
};

struct words_out {
	char *words[MAX_WORDS];
	size_t sizes[MAX_WORDS];
	int count;
};

__attribute__((format(printf, 2, 3))) static void put(struct words_out *out, const char *format,
						      ...)
{
	va_list args;
	int size;

	va_start(args, format);
	size = vasprintf(&out->words[out->count], format, args);
	va_end(args);
	if (size < 0)
		out_of_memory();
	out->sizes[out->count++] = size;
}

static void put_key(struct words_out *out, const struct policy *policy,
		    const struct sync_bucket *bucket)
{
	const struct limit *limit = &policy->limits[bucket->limit];
	const struct bucket_name *name = &bucket->usage.name;
	struct prefix source = prefix_of(name->key, name->ipv6, limit->prefix_length[name->ipv6]);
	struct quantity who = { "all" };

	if (limit->per == PER_SOURCE)
		who = prefix_format(&source);
	else if (limit->per == PER_GROUP)
		snprintf(who.text, sizeof(who.text), "%016llx", name->key.high);
	put(out, "xdplimit:{%s}:%s/%s:%s", policy->cluster.name, limit->name,
	    limit->classes[bucket->cls].name, who.text);
}

static void put_buckets(struct words_out *out, const struct policy *policy,
			const struct sync_request *request)
{
	__u64 *packed = must(calloc(request->bucket_count + 1, 5 * sizeof(*packed))),
	      *next = packed;

	for (__u32 i = 0; i < request->bucket_count; i++) {
		const struct sync_bucket *bucket = &request->buckets[i];
		const struct sync_class *cls = &request->classes[bucket->limit][bucket->cls];
		double numbers[] = { (double)bucket->usage.amount, cls->rate, cls->period_ms,
				     cls->most, limit_is_window(&policy->limits[bucket->limit]) };

		memcpy(next, numbers, sizeof(numbers));
		for (size_t n = 0; n < ARRAY_SIZE(numbers); n++, next++)
			*next = htole64(*next);
	}
	out->words[out->count] = (char *)packed;
	out->sizes[out->count++] = (next - packed) * sizeof(*packed);
}

/* Its name in Redis is its record without the expiry. */
static void put_entry(struct words_out *out, const struct sync_entry *it, __u64 now_ns)
{
	__u64 until_ns = it->entry.until_ns;
	long long left_ms =
		until_ns > now_ns ? (long long)howmany(until_ns - now_ns, NS_PER_MS) : 0;
	struct dynset_entry timeless = it->entry;
	json_t *record;
	char *text;

	timeless.until_ns = FOREVER;
	record = entry_to_json(&timeless, (struct moment){});
	text = must(json_dumps(record, JSON_COMPACT | JSON_SORT_KEYS));
	if (until_ns == FOREVER)
		left_ms = 2 * FOREVER_MS;
	if (left_ms || !until_ns) {
		put(out, "%s", text);
		put(out, "%lld", it->restated ? -left_ms : left_ms);
	}
	free(text);
	json_decref(record);
}

static redisReply *call_script(const struct redis_client *client,
			       const struct sync_request *request)
{
	static const char *const shared[] = { "epoch", "nodes", "log", "marks", "expiries" };
	const struct policy *policy = client->policy;
	struct words_out out = {};
	redisReply *reply;

	put(&out, "EVALSHA");
	put(&out, "%s", client->script);
	put(&out, "%zu", ARRAY_SIZE(shared) + 1 + request->bucket_count);
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
		put(&out, "xdplimit:{%s}:%s", policy->cluster.name, shared[i]);
	put(&out, "xdplimit:{%s}:node:%s", policy->cluster.name, request->node);
	for (__u32 i = 0; i < request->bucket_count; i++)
		put_key(&out, policy, &request->buckets[i]);
	put(&out, "%s", request->node);
	put(&out, "%llu", request->sequence);
	put(&out, "%s", request->epoch);
	put(&out, "%llu", request->cursor);
	put(&out, "%d", SYNC_ENTRIES);
	put_buckets(&out, policy, request);
	for (__u32 i = 0; i < request->entry_count; i++)
		put_entry(&out, &request->entries[i], time_ns(CLOCK_MONOTONIC));

	reply = redisCommandArgv(client->redis, out.count, (const char **)out.words, out.sizes);
	while (out.count)
		free(out.words[--out.count]);
	return reply;
}

static int lost(const struct redis_client *client, struct error *err)
{
	bool slow = client->redis->err == REDIS_ERR_IO && errno == EAGAIN;

	return error_set(err, -EIO, "%s", slow ? "it does not answer" : client->redis->errstr);
}

/* The server's words are not passed on: some repeat the command, password and all. */
static int log_in(const struct redis_client *client, const char *password, struct error *err)
{
	const char *user = client->policy->cluster.user;
	redisReply *reply = *user ? redisCommand(client->redis, "AUTH %s %s", user, password)
				  : redisCommand(client->redis, "AUTH %s", password);
	int ret = 0;

	if (!reply)
		return lost(client, err);
	if (reply->type != REDIS_REPLY_STATUS)
		ret = error_set(err, -EACCES, "it refuses the password");
	freeReplyObject(reply);
	return ret;
}

static int load_script(struct redis_client *client, struct error *err)
{
	redisReply *reply = redisCommand(client->redis, "SCRIPT LOAD %s", sync_script);
	int ret = 0;

	if (!reply)
		return lost(client, err);
	if (reply->type == REDIS_REPLY_STRING)
		snprintf(client->script, sizeof(client->script), "%s", reply->str);
	else
		ret = error_set(err, -EPROTO, "it says: %.200s",
				reply->type == REDIS_REPLY_ERROR ? reply->str : "nonsense");
	freeReplyObject(reply);
	return ret;
}

static int join(struct redis_client *client, int fd, const char *password, struct error *err)
{
	char host[REDIS_SIZE];
	int port = cluster_host(&client->policy->cluster, host);

	client->redis =
		must(fd >= 0 ? redisConnectFd(fd) : redisConnectWithTimeout(host, port, TIMEOUT));
	if (client->redis->err || redisSetTimeout(client->redis, TIMEOUT))
		return lost(client, err);
	return (*password ? log_in(client, password, err) : 0) ?: load_script(client, err);
}

static int ask(struct redis_client *client, const struct sync_request *request, int fd,
	       struct sync_reply *answer)
{
	struct error *err = &answer->failure;
	redisReply *reply;
	int ret = 0;

	if (client->redis)
		close_fd(&fd);
	else
		ret = join(client, fd, request->password, err);
	if (ret)
		return ret;
	reply = call_script(client, request);
	if (!reply)
		return lost(client, err);
	ret = sync_reply_parse(reply, request->bucket_count, time_ns(CLOCK_MONOTONIC), answer, err);
	freeReplyObject(reply);
	return ret;
}

int sync_work(const struct policy *policy, struct event_base *loop, struct error *err)
{
	static struct sync_request request;
	static struct sync_reply answer;
	struct redis_client client = { policy };
	int fd;

#ifndef __SANITIZE_ADDRESS__
	setrlimit(RLIMIT_DATA, &(struct rlimit){ MAX_MEMORY_BYTES, MAX_MEMORY_BYTES });
#endif
	while (message_receive(WORKER_CHANNEL, &request, sizeof(request), &fd) > 0) {
		answer = (struct sync_reply){};
		if (ask(&client, &request, fd, &answer)) {
			redisFree(client.redis);
			client.redis = NULL;
		}
		message_send(WORKER_CHANNEL, &answer, sizeof(answer), -1);
	}
	redisFree(client.redis);
	return 0;
}
