/* The keys of a leaky bucket's queue. */
#include "policy/reader.h"

static const char *const overflows[] = {
	[OVERFLOW_NEWEST] = "newest",
	[OVERFLOW_OLDEST] = "oldest",
};

const char *overflow_name(enum overflow overflow)
{
	return overflows[overflow];
}

int queue_read(struct reader *reader, const struct node *node, struct error *err)
{
	if (reader->limit->algorithm != ALGORITHM_LEAKY_BUCKET)
		return node_error(node->key, err, "a queue needs \"algorithm: leaky-bucket\"");
	return node_number(node, 0, MAX_QUEUE, &reader->limit->queue, err);
}

static int need_queue(const struct reader *reader, const struct node *node, struct error *err)
{
	if (reader->limit->queue)
		return 0;
	return node_error(node->key, err, "\"%s\" needs a queue", node->key->text);
}

int overflow_read(struct reader *reader, const struct node *node, struct error *err)
{
	int overflow =
		need_queue(reader, node, err) ?: node_word(node, "value", WORDS(overflows), err);

	if (overflow < 0)
		return overflow;
	reader->limit->overflow = overflow;
	return 0;
}

int max_wait_read(struct reader *reader, const struct node *node, struct error *err)
{
	__u64 ms = 0;
	int ret = need_queue(reader, node, err) ?: node_duration(node, &ms, err);

	if (!ret && ms > MAX_MAX_WAIT_MS)
		return node_error(node, err, "a packet may wait at most %s",
				  duration_format(MAX_MAX_WAIT_MS).text);
	reader->limit->max_wait_ms = ms;
	return ret;
}
