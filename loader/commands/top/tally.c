#include "commands/top/tally.h"

#include <string.h>

#include "base/util.h"
#include "flood/describe.h"
#include "kernel/flood/samples.h"
#include "policy/protocol.h"

static struct top_source row_of(enum top_key by, const struct pkt_sample *sample)
{
	const __u64 *fields = sample->fields;
	__u64 port = fields[by == BY_PORT ? PKT_PORT : PKT_SOURCE_PORT];
	__u64 refused = reason_refuses(sample->reason) * sample->weight;
	struct top_source row = { .talker = { .score = sample->weight,
					      .passed = sample->weight - refused,
					      .refused = refused,
					      .bytes = sample->weight * sample->length } };
	struct prefix *prefix = &row.talker.source;
	char *name = row.name.text;

	if (by == BY_PREFIX) {
		*prefix = field_prefix(fields[PKT_SOURCE], fields[PKT_SOURCE]);
		*prefix = prefix_of(prefix->address, prefix->ipv6, prefix->ipv6 ? 48 : 24);
	} else if (by == BY_DESTINATION) {
		*prefix = field_prefix(fields[PKT_DESTINATION], fields[PKT_DESTINATION]);
		prefix->address.low = fields[PKT_HOST];
		prefix->length = prefix->ipv6 ? 128 : 32;
	}
	if (by <= BY_DESTINATION)
		memcpy(name, prefix_format(prefix).text, sizeof(struct quantity));
	else if (by == BY_LENGTH)
		sprintf(name, "%llu", fields[PKT_LENGTH]);
	else
		sprintf(name, port == ABSENT ? "%s" : "%s/%llu",
			protocol_format(fields[PKT_PROTOCOL]).text, port);
	return row;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct top_source *)a)->name.text,
		      ((const struct top_source *)b)->name.text);
}

static int by_score(const void *left, const void *right)
{
	const struct top_source *a = left, *b = right;

	return (a->talker.score < b->talker.score) - (a->talker.score > b->talker.score)
		       ?: by_name(a, b);
}

int top_tally(struct top_model *model, __u64 then_ns, struct error *err)
{
	struct top_source *rows = must(calloc(SAMPLE_RING, sizeof(*rows)));
	const struct generation *gen = model->sample.inst.gen;
	__u64 elapsed_ns = model->sample.at_ns - then_ns;
	size_t count = 0, used = 0;
	struct pkt_sample sample;

	while (count < SAMPLE_RING && samples_next(gen, &model->next_sample, &sample))
		rows[count++] = row_of(model->by, &sample);
	qsort(rows, count, sizeof(*rows), by_name);
	for (size_t i = 0; i < count; i++) {
		if (!used || by_name(&rows[used - 1], &rows[i])) {
			rows[used++] = rows[i];
			continue;
		}
		rows[used - 1].talker.score += rows[i].talker.score;
		rows[used - 1].talker.passed += rows[i].talker.passed;
		rows[used - 1].talker.refused += rows[i].talker.refused;
		rows[used - 1].talker.bytes += rows[i].talker.bytes;
	}
	qsort(rows, used, sizeof(*rows), by_score);
	model->source_count = MIN(used, model->max_sources);
	for (size_t i = 0; i < model->source_count; i++) {
		rows[i].passed_per_s = growth_per_second(0, rows[i].talker.passed, elapsed_ns);
		rows[i].refused_per_s = growth_per_second(0, rows[i].talker.refused, elapsed_ns);
		rows[i].bytes_per_s = growth_per_second(0, rows[i].talker.bytes, elapsed_ns);
		model->sources[i] = rows[i];
	}
	free(rows);
	return samples_check(gen, err);
}
