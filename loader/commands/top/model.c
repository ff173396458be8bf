#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "commands/bans/bans.h"
#include "commands/top/top.h"
#include "flood/describe.h"
#include "kernel/flood/samples.h"
#include "kernel/state/control.h"
#include "policy/protocol.h"

#define ALL_TALKERS ((size_t)TALKER_SETS * TALKER_WAYS)
/* 256 KiB of each table, which gives its use to within a percent. */
#define MEASURED_SETS 4096
/* The program's clock is behind ours by up to a kernel tick. */
#define CLOCK_SLACK_NS (100 * NS_PER_MS)

const struct top_key_name top_key_names[] = {
	[BY_SOURCE] = { "source", "SOURCE", true },
	[BY_PREFIX] = { "prefix", "SOURCE PREFIX", true },
	[BY_DESTINATION] = { "destination", "DESTINATION" },
	[BY_PORT] = { "port", "PORT" },
	[BY_SOURCE_PORT] = { "source-port", "SOURCE PORT" },
	[BY_LENGTH] = { "length", "LENGTH" },
	[BY_REQUESTS] = { "requests", "REQUESTS FROM", true },
	[BY_PATH] = { "path", "PATH" },
};

_Static_assert(offsetof(struct top_talker, source) == 0, "host_compare() orders talkers");

int top_model_find(const struct top_model *model, const struct prefix *source)
{
	for (size_t i = 0; i < model->source_count; i++)
		if (!host_compare(&model->sources[i].talker.source, source))
			return i;
	return -1;
}

/* What @now's counts were at the last look, which was at @then_ns. */
static struct top_talker talker_before(const struct top_model *model, const struct top_talker *now,
				       __u64 then_ns)
{
	const struct top_talker *known =
		bsearch(now, model->talkers, model->talker_count, sizeof(*now), host_compare);
	__u64 packets = now->passed + now->refused;
	double old;

	if (known && known->since_ns == now->since_ns)
		return *known;
	if (now->since_ns + CLOCK_SLACK_NS > then_ns || now->score >= packets)
		return (struct top_talker){};
	/* It had faded from the list but kept its counts, of which only its score is new. */
	old = 1 - (double)now->score / packets;
	return (struct top_talker){ .passed = now->passed * old,
				    .refused = now->refused * old,
				    .bytes = now->bytes * old };
}

static void add_source(struct top_model *model, const struct top_talker *now, __u64 then_ns)
{
	struct top_talker before = talker_before(model, now, then_ns);
	struct top_source *source = &model->sources[model->source_count++];
	__u64 elapsed_ns = model->sample.at_ns - then_ns;

	*source = (struct top_source){
		.talker = *now,
		.passed_per_s = growth_per_second(before.passed, now->passed, elapsed_ns),
		.refused_per_s = growth_per_second(before.refused, now->refused, elapsed_ns),
		.bytes_per_s = growth_per_second(before.bytes, now->bytes, elapsed_ns),
	};
	memcpy(source->name.text, prefix_format(&now->source).text, sizeof(struct quantity));
}

static void read_sources(struct top_model *model, const struct prefix *keep, __u64 then_ns)
{
	struct top_talker *talkers = must(calloc(ALL_TALKERS, sizeof(*talkers)));
	size_t count = top_talkers_read(model->sample.inst.gen, talkers, ALL_TALKERS);

	model->source_count = 0;
	for (size_t i = 0; i < MIN(count, model->max_sources); i++)
		add_source(model, &talkers[i], then_ns);
	qsort(talkers, count, sizeof(*talkers), host_compare);
	if (keep && top_model_find(model, keep) < 0) {
		struct top_talker silent = { .source = *keep };
		const struct top_talker *light =
			bsearch(&silent, talkers, count, sizeof(silent), host_compare);

		add_source(model, light ?: &silent, then_ns);
	}
	free(model->talkers);
	model->talkers = talkers;
	model->talker_count = count;
}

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

	if (a->talker.score != b->talker.score)
		return a->talker.score < b->talker.score ? 1 : -1;
	return by_name(a, b);
}

/* The rows for a key that is a field of a packet, from the samples since @then_ns. */
static void read_samples(struct top_model *model, __u64 then_ns)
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
}

static int read_requests(struct top_model *model, struct error *err)
{
	struct top_requests top;
	const struct hits *hits = model->by == BY_PATH ? top.paths : top.clients;

	if (!control_read_requests(model->sample.inst.gen, &top))
		return error_set(err, -ENODATA,
				 "nothing sees the requests on %s: that needs 'xdplimit run', with "
				 "\"gate\" or \"watch\" in the policy",
				 model->sample.inst.iface.name);
	model->source_count = 0;
	for (size_t i = 0; i < MIN(TOP_REQUESTS, model->max_sources) && hits[i].length; i++) {
		struct top_source *row = &model->sources[model->source_count++];

		*row = (struct top_source){ hits_text(&hits[i]),
					    { .score = hits[i].score,
					      .passed = hits[i].passed,
					      .refused = hits[i].refused },
					    hits[i].passed_per_s,
					    hits[i].refused_per_s };
		prefix_parse(row->name.text, &row->talker.source, err);
	}
	return 0;
}

int top_model_read_bans(struct top_model *model, struct error *err)
{
	struct ranges on_any_port = {}, on_all_ports = {};
	struct dynset_entries bans;
	int ret = dynset_list(model->sample.inst.gen, entry_is_ban, NULL, &bans, err);

	for (size_t i = 0; i < bans.count; i++) {
		struct range range = prefix_range(&bans.items[i].prefix);

		ranges_add(&on_any_port, &range);
		if (!bans.items[i].ports.count && protocols_empty(bans.items[i].protocols))
			ranges_add(&on_all_ports, &range);
	}
	ranges_merge(&on_any_port);
	ranges_merge(&on_all_ports);
	for (size_t i = 0; top_key_names[model->by].is_client && i < model->source_count; i++) {
		struct top_source *source = &model->sources[i];
		struct range range = prefix_range(&source->talker.source);

		if (!source->talker.source.length)
			continue;
		if (ranges_contain(&on_all_ports, &range))
			source->ban = BAN_ALL;
		else
			source->ban = ranges_overlap(&on_any_port, &range) ? BAN_PART : BAN_NONE;
	}
	model->ban_count = bans.count;
	free(on_any_port.items);
	free(on_all_ports.items);
	free(bans.items);
	return ret;
}

static struct history history_after(const struct history *past, __u64 passed, __u64 refused)
{
	struct history next = { { passed }, { refused } };

	for (int i = 1; past && i < HISTORY_LENGTH; i++) {
		next.passed[i] = past->passed[i - 1];
		next.refused[i] = past->refused[i - 1];
	}
	return next;
}

static void record_rates(struct top_model *model, const struct sample *before)
{
	const struct policy *policy = model->sample.inst.gen->policy;
	struct history past[LIMIT_COUNT];

	model->rates = sample_rates(before, &model->sample);
	model->history = history_after(&model->history, model->rates.passed.packets,
				       model->rates.refused.packets);
	memcpy(past, model->limit_histories, sizeof(past));
	for (int i = 0; i < policy->limit_count; i++) {
		const struct limit_counters *rates = &model->rates.limits[i];
		int ancestor = generation_find_limit(before->inst.gen, policy, i);

		model->limit_histories[i] =
			history_after(ancestor < 0 ? NULL : &past[ancestor], rates->passed.packets,
				      rates->refused.packets + rates->would_refuse.packets);
	}
}

static int measure_tables(struct top_model *model, struct error *err)
{
	const struct generation *gen = model->sample.inst.gen;
	int ret = 0;

	for (int i = 0; !ret && i < gen->policy->limit_count; i++)
		ret = table_measure(gen, i, generation_now_ns(gen), MEASURED_SETS,
				    &model->tables[i], err);
	return ret;
}

int top_model_refresh(struct top_model *model, const struct prefix *keep, struct error *err)
{
	struct sample before = model->sample;
	int ret = sample_take(model->args, &model->sample, err);

	if (!ret && model->by == BY_SOURCE)
		read_sources(model, keep, before.at_ns);
	else if (!ret && model->by < BY_REQUESTS)
		read_samples(model, before.at_ns);
	else if (!ret)
		ret = read_requests(model, err);
	if (!ret && keep && top_model_find(model, keep) < 0)
		add_source(model, &(struct top_talker){ *keep, .since_ns = ~0ULL }, 0);
	if (!ret)
		record_rates(model, &before);
	instance_close(&before.inst);
	if (!ret)
		ret = measure_tables(model, err);
	if (!ret)
		ret = top_model_read_bans(model, err);
	return ret;
}

int top_model_open(const struct args *args, enum top_key by, size_t max_sources,
		   struct top_model *model, struct error *err)
{
	int ret;

	*model = (struct top_model){
		.args = args,
		.by = by,
		.max_sources = max_sources,
		.sources = must(calloc(max_sources + 1, sizeof(*model->sources))),
		.talkers = must(calloc(ALL_TALKERS, sizeof(*model->talkers))),
	};
	ret = sample_take(args, &model->sample, err);
	if (ret)
		return ret;
	model->next_sample = samples_end(model->sample.inst.gen);
	model->talker_count = top_talkers_read(model->sample.inst.gen, model->talkers, ALL_TALKERS);
	qsort(model->talkers, model->talker_count, sizeof(*model->talkers), host_compare);
	return 0;
}

void top_model_close(struct top_model *model)
{
	instance_close(&model->sample.inst);
	free(model->sources);
	free(model->talkers);
}
