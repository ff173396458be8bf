#include "service/attacks/record.h"

#include <errno.h>
#include <string.h>

#include "base/printable.h"
#include "base/util.h"
#include "service/entry_json.h"

#define CALM_BINS 3
/* No sum over a curve can overflow, and no bin is so wide that a time does. */
#define MAX_BIN_COUNT (1ULL << 54)
#define MAX_BIN_MS (1ULL << 34)

const char *const attack_kind_names[] = {
	[ATTACK_OF_PACKETS] = "packets",
	[ATTACK_OF_REQUESTS] = "requests",
};

/* A count, as a key of an object and a member of a struct. A table ends with an empty row. */
struct count_key {
	const char *name;
	size_t offset;
};

static const struct count_key summary_counts[] = {
	{ "peak_per_second", offsetof(struct attack_record, peak_per_s) },
	{ "bits_per_second", offsetof(struct attack_record, peak_bits_per_s) },
	{ "refused", offsetof(struct attack_record, refused) },
	{ "pulses", offsetof(struct attack_record, pulses) },
	{},
};

static const struct count_key impact_counts[] = {
	{ "passed", offsetof(struct attack_impact, passed) },
	{ "flood_passed", offsetof(struct attack_impact, flood_passed) },
	{ "established", offsetof(struct attack_impact, established) },
	{ "handshakes", offsetof(struct attack_impact, handshakes) },
	{ "card_drops", offsetof(struct attack_impact, card_drops) },
	{ "socket_drops", offsetof(struct attack_impact, socket_drops) },
	{ "softirq_percent", offsetof(struct attack_impact, softirq_percent) },
	{ "latency_ms", offsetof(struct attack_impact, latency_ms) },
	{ "usual_latency_ms", offsetof(struct attack_impact, usual_latency_ms) },
	{ "origin_errors", offsetof(struct attack_impact, origin_errors) },
	{},
};

int attack_add_vector(struct attack_record *record, const char *description, __u64 per_s)
{
	struct attack_vector new = {};
	int i = 0;

	printable_copy(new.description, sizeof(new.description), description);
	while (i < record->vector_count &&
	       strcmp(record->vectors[i].description, new.description) != 0)
		i++;
	if (i == MAX_VECTORS)
		return -ENOSPC;
	if (i == record->vector_count)
		record->vectors[record->vector_count++] = new;
	record->vectors[i].peak_per_s = MAX(record->vectors[i].peak_per_s, per_s);
	return i;
}

void attack_add_response(struct attack_record *record, const char *limit, const char *action,
			 const char *reason, __u64 refused)
{
	struct attack_response new = {};
	int i = 0;

	printable_copy(new.limit, sizeof(new.limit), limit);
	printable_copy(new.action, sizeof(new.action), action);
	printable_copy(new.reason, sizeof(new.reason), reason);
	while (i < record->response_count &&
	       memcmp(&record->responses[i], &new, offsetof(typeof(new), refused)) != 0)
		i++;
	if (i == MAX_RESPONSES || !refused)
		return;
	if (i == record->response_count)
		record->responses[record->response_count++] = new;
	record->responses[i].refused += refused;
}

/* One for each check, since a message may change with its numbers. */
void attack_add_fault(struct attack_record *record, const char *check, const char *text)
{
	struct attack_impact *impact = &record->impact;
	struct fault new = {};

	printable_copy(new.check, sizeof(new.check), check);
	printable_copy(new.text, sizeof(new.text), text);
	for (int i = 0; i < impact->fault_count; i++)
		if (!strcmp(impact->faults[i].check, new.check))
			return;
	if (impact->fault_count < MAX_RECORDED_FAULTS)
		impact->faults[impact->fault_count++] = new;
}

const char *attack_description(const struct attack_record *record)
{
	const struct attack_vector *largest = record->vectors;

	if (!record->vector_count && record->kind == ATTACK_OF_REQUESTS)
		return "requests from many clients";
	if (!record->vector_count)
		return "packets of many kinds";
	for (int i = 1; i < record->vector_count; i++)
		if (record->vectors[i].peak_per_s > largest->peak_per_s)
			largest = &record->vectors[i];
	return largest->description;
}

bool attack_may_go_on(const struct attack_record *record)
{
	const struct timeline *curve = &record->curve;

	return curve->count * curve->bin_ns <
	       record->last_ns - record->began_ns + curve->bin_ns * 3 / 2;
}

void attack_end(struct attack_record *record)
{
	struct timeline *curve = &record->curve;
	__u64 bins = (record->last_ns - record->began_ns) / curve->bin_ns + CALM_BINS;

	record->has_ended = true;
	curve->count = (int)MIN((__u64)curve->count, bins);
}

static void put_counts(json_t *json, const struct count_key *key, const void *object)
{
	for (; key->name; key++) {
		const __u64 *count = object + key->offset;

		json_object_set_new(json, key->name, json_integer((json_int_t)*count));
	}
}

static __u64 count_of(const json_t *json)
{
	return MAX(json_integer_value(json), 0);
}

/* One that is missing stays 0, so that a later version may add some. */
static void get_counts(const json_t *json, const struct count_key *key, void *object)
{
	for (; key->name; key++)
		*(__u64 *)(object + key->offset) = count_of(json_object_get(json, key->name));
}

json_t *attack_summary_json(const struct attack_record *record)
{
	struct quantity last = timestamp_format(record->last_ns);
	struct quantity victim = prefix_format(&record->victim);
	json_t *json = json_pack(
		"{sI ss ss ss? sb ss? ss}", "id", record->id, "kind",
		attack_kind_names[record->kind], "began", timestamp_format(record->began_ns).text,
		"ended", record->has_ended ? last.text : NULL, "interrupted",
		record->is_interrupted, "victim", record->victim.length ? victim.text : NULL,
		"description", attack_description(record));

	put_counts(json, summary_counts, record);
	return json;
}

static json_t *impact_json(const struct attack_impact *impact)
{
	json_t *json = json_object(), *faults = json_array();

	put_counts(json, impact_counts, impact);
	for (const struct fault *it = impact->faults; it < impact->faults + impact->fault_count;
	     it++)
		json_array_append_new(
			faults, json_pack("{ss ss}", "check", it->check, "message", it->text));
	json_object_set_new(json, "faults", faults);
	return json;
}

json_t *attack_to_json(const struct attack_record *record)
{
	json_t *json = attack_summary_json(record);
	json_t *vectors = json_array(), *responses = json_array();

	for (int i = 0; i < record->vector_count; i++) {
		const struct attack_vector *it = &record->vectors[i];

		json_array_append_new(vectors, json_pack("{ss sI}", "description", it->description,
							 "peak_per_second", it->peak_per_s));
	}
	for (int i = 0; i < record->response_count; i++) {
		const struct attack_response *it = &record->responses[i];

		json_array_append_new(responses, json_pack("{ss ss ss sI}", "limit", it->limit,
							   "action", it->action, "reason",
							   it->reason, "refused", it->refused));
	}
	json_object_update_new(json, json_pack("{ss sI sb so so so so}", "last_seen",
					       timestamp_format(record->last_ns).text, "quiet_ms",
					       record->quiet_ms, "spread", record->is_spread,
					       "signatures", vectors, "limits", responses,
					       "service", impact_json(&record->impact), "timeline",
					       timeline_json(&record->curve)));
	return json;
}

static const char *text_at(const json_t *json, const char *key)
{
	const char *text = json_string_value(json_object_get(json, key));

	return text ? text : "";
}

static bool read_curve(const json_t *json, struct timeline *curve)
{
	const json_t *offered = json_object_get(json, "offered");
	const json_t *passed = json_object_get(json, "passed");
	__u64 bin_ms = count_of(json_object_get(json, "bin_ms"));

	if (!bin_ms || bin_ms > MAX_BIN_MS || json_array_size(offered) > TIMELINE_BINS)
		return false;
	curve->bin_ns = bin_ms * NS_PER_MS;
	curve->count = (int)json_array_size(offered);
	for (int i = 0; i < curve->count; i++) {
		struct bin *bin = &curve->bins[i];

		bin->offered = MIN(count_of(json_array_get(offered, i)), MAX_BIN_COUNT);
		bin->passed = MIN(count_of(json_array_get(passed, i)), bin->offered);
	}
	return true;
}

static void read_lists(const json_t *json, struct attack_record *record)
{
	const json_t *it;
	size_t i;

	json_array_foreach(json_object_get(json, "signatures"), i, it)
		attack_add_vector(record, text_at(it, "description"),
				  count_of(json_object_get(it, "peak_per_second")));
	json_array_foreach(json_object_get(json, "limits"), i, it)
		attack_add_response(record, text_at(it, "limit"), text_at(it, "action"),
				    text_at(it, "reason"),
				    count_of(json_object_get(it, "refused")));
	json_array_foreach(json_object_get(json_object_get(json, "service"), "faults"), i, it)
		attack_add_fault(record, text_at(it, "check"), text_at(it, "message"));
}

bool attack_from_json(json_t *json, struct attack_record *record)
{
	const char *victim = text_at(json, "victim");
	struct error ignored; /* the file is called damaged, whatever is wrong with it */

	*record = (struct attack_record){
		.id = count_of(json_object_get(json, "id")),
		.quiet_ms = count_of(json_object_get(json, "quiet_ms")),
		.has_ended = *text_at(json, "ended"),
		.is_interrupted = json_is_true(json_object_get(json, "interrupted")),
		.is_spread = json_is_true(json_object_get(json, "spread")),
	};
	if (!strcmp(text_at(json, "kind"), attack_kind_names[ATTACK_OF_REQUESTS]))
		record->kind = ATTACK_OF_REQUESTS;
	get_counts(json, summary_counts, record);
	get_counts(json_object_get(json, "service"), impact_counts, &record->impact);
	read_lists(json, record);
	return timestamp_parse(text_at(json, "began"), &record->began_ns) &&
	       timestamp_parse(text_at(json, "last_seen"), &record->last_ns) &&
	       record->began_ns <= record->last_ns &&
	       (!*victim || !prefix_parse(victim, &record->victim, &ignored)) &&
	       read_curve(json_object_get(json, "timeline"), &record->curve);
}
