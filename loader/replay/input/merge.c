#include "replay/input/merge.h"

#include <string.h>

#include "base/util.h"
#include "replay/input/capture.h"

struct merge {
	struct feed feed;
	struct prefix *to;
	int to_count;
	__u64 kept, left_out;
	struct survey surveys[2]; /* IPv4, IPv6 */
	__u8 buffer[CAPTURE_FRAME_BYTES];
	struct capture *given; /* whose packet the caller holds; it moves on at the next call */
	int count;
	struct capture captures[];
};

static struct capture *earliest(struct merge *merge)
{
	struct capture *first = NULL;

	for (struct capture *c = merge->captures; c < merge->captures + merge->count; c++)
		if (!c->ended && (!first || c->at_ns < first->at_ns))
			first = c;
	return first;
}

static double progress(const struct merge *merge)
{
	__u64 done = 0, size = 0;

	for (int i = 0; i < merge->count; i++) {
		const struct input *input = merge->captures[i].input;

		if (!input->size)
			return -1;
		done += MIN(input->offset, input->size);
		size += input->size;
	}
	return (double)done / size;
}

static bool keeps(struct merge *merge, struct arrival *arrival, enum direction direction)
{
	struct ends ends;

	if (!direction_ends(arrival, &ends))
		return !merge->to_count;
	if (!merge->to_count) {
		direction_count(&merge->surveys[ends.source.ipv6], &ends, direction);
		return true;
	}
	for (int i = 0; i < merge->to_count; i++)
		if (prefix_contains(&merge->to[i], &ends.destination))
			return true;
	for (int i = 0; i < merge->to_count; i++)
		arrival->sent |= prefix_contains(&merge->to[i], &ends.source);
	return arrival->sent;
}

static void note_directions(struct merge *merge)
{
	const struct prefix *ipv4 = direction_host(&merge->surveys[0]);
	const struct prefix *ipv6 = direction_host(&merge->surveys[1]);

	if (merge->left_out)
		feed_note(&merge->feed, "--to kept %llu of %llu packets", merge->kept,
			  merge->kept + merge->left_out);
	if (ipv4 || ipv6)
		feed_note(&merge->feed,
			  "the capture seems to hold both directions, but XDP meets only what "
			  "arrives: try --to %s%s%s",
			  prefix_format(ipv4 ?: ipv6).text, ipv4 && ipv6 ? "," : "",
			  ipv4 && ipv6 ? prefix_format(ipv6).text : "");
}

static int merge_next(struct feed *feed, struct arrival *arrival, struct error *err)
{
	struct merge *merge = (struct merge *)feed;

	for (;; merge->left_out++) {
		int ret = merge->given ? capture_read(merge->given, feed, err) : 0;

		if (ret)
			return ret;
		merge->given = earliest(merge);
		if (!merge->given) {
			note_directions(merge);
			return 0;
		}
		if (keeps(merge, arrival, capture_frame(merge->given, merge->buffer, arrival)))
			break;
	}
	*(arrival->sent ? &merge->left_out : &merge->kept) += 1;
	feed->progress = progress(merge);
	return 1;
}

static void merge_close(struct feed *feed)
{
	struct merge *merge = (struct merge *)feed;

	for (int i = 0; i < merge->count; i++) {
		capture_close(&merge->captures[i]);
		input_free(merge->captures[i].input);
	}
	free(merge->to);
	free(merge);
}

struct feed *merge_feed(int capacity, const struct feed_options *options)
{
	struct merge *merge = must(calloc(1, sizeof(*merge) + capacity * sizeof(struct capture)));

	merge->feed = (struct feed){ .next = merge_next, .close = merge_close };
	merge->to_count = options->to_count;
	if (merge->to_count) {
		merge->to = must(calloc(merge->to_count, sizeof(*merge->to)));
		memcpy(merge->to, options->to, merge->to_count * sizeof(*merge->to));
	}
	return &merge->feed;
}

int merge_add(struct feed *feed, struct input *input, struct error *err)
{
	struct merge *merge = (struct merge *)feed;
	struct capture *capture = &merge->captures[merge->count++];

	return capture_open(capture, input, err) ?: capture_read(capture, feed, err);
}
