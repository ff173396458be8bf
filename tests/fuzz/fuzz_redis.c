/* Bytes from Redis, through hiredis's reader, to an answer for the host. */
#include <hiredis/hiredis.h>

#include "service/cluster/sync.h"
#include "service/entry_json.h"
#include "tests/fuzz/fuzz.h"

#define NOW_NS (1000 * NS_PER_S)

/* hiredis allocates whatever length an array claims, which would end the run as out of memory. */
static bool claims_a_long_array(const uint8_t *data, size_t size)
{
	size_t digits = 0;
	bool in_length = false;

	for (size_t i = 0; i < size && digits <= 4; i++) {
		digits = in_length && isdigit(data[i]) ? digits + 1 : 0;
		in_length = digits || data[i] == '*' || (in_length && data[i] == '+');
	}
	return digits > 4;
}

/* The node will save the mark, and tell it to others. */
static void check_mark(const struct mark *mark)
{
	json_t *record = record_of_mark(mark, (struct moment){});
	struct error err;
	struct mark back;

	check_prefix(&mark->prefix);
	assert(!mark->until_ns || mark->until_ns > NOW_NS);
	if (record_to_mark(record, (struct moment){}, &back, &err))
		abort();
	assert(same_prefix(&mark->prefix, &back.prefix) && mark_same_kind(mark, &back));
	json_decref(record);
}

static void check_reply(const redisReply *reply, __u32 bucket_count)
{
	struct answer answer = {};
	struct error err = {};
	int ret = answer_parse(reply, bucket_count, NOW_NS, &answer, &err);

	if (ret) {
		check_refusal(ret, &err);
		return;
	}
	assert(memchr(answer.epoch, '\0', sizeof(answer.epoch)));
	assert(answer.nodes <= MAX_NODES && answer.mark_count <= EXCHANGE_MARKS);
	for (__u32 i = 0; i < bucket_count; i++)
		assert(answer.debts[i] <= 1ULL << 62);
	for (__u32 i = 0; i < answer.mark_count; i++)
		check_mark(&answer.marks[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	redisReader *reader;
	void *reply;

	if (claims_a_long_array(data, size))
		return 0;
	reader = must(redisReaderCreate());
	redisReaderFeed(reader, (const char *)data, size);
	while (redisReaderGetReply(reader, &reply) == REDIS_OK && reply) {
		for (__u32 bucket_count = 0; bucket_count < 3; bucket_count++)
			check_reply(reply, bucket_count);
		freeReplyObject(reply);
	}
	redisReaderFree(reader);
	return 0;
}
