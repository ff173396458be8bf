/* Of all the patterns that the samples suggest, the few that could be part of a flood's limit. */
#include "base/util.h"
#include "flood/requests/patterns.h"

#define TALLY_SLOTS 65536
#define MAX_TRAITS 64
#define MAX_EXCLUDED_TRAITS 24
/* A trait of the flood has this part of the suspects' time, and one to exclude of the usual. */
#define SUSPECT_PART 0.01
#define USUAL_PART 0.02
#define LEAST_TRAIT_SAMPLES 3
/* With no baseline, the usual parameters are those that so many requests have. */
#define BLIND_USUAL_PART 0.02
/* A field's patterns must fit in a policy, so a long one needs more to be chosen. */
#define LENGTH_ALLOWANCE 24

struct pattern_tally {
	__u64 hash;
	char *pattern; /* NULL in a free slot */
	double suspect, usual;
	int samples;
	double worth;
	const struct request_row *latest;
};

struct pattern_counter {
	struct pattern_tally slots[TALLY_SLOTS];
	struct pattern_tally *used[TALLY_SLOTS / 2];
	size_t count;
	double suspect, usual; /* of all rows */
	const struct request_row *row;
};

static void count_pattern(void *context, const char *pattern)
{
	struct pattern_counter *counter = context;
	const struct request_row *row = counter->row;
	__u64 hash = text_hash(slice_of(pattern));
	size_t slot = hash % TALLY_SLOTS;
	struct pattern_tally *tally;

	while (counter->slots[slot].pattern && counter->slots[slot].hash != hash)
		slot = (slot + 1) % TALLY_SLOTS;
	tally = &counter->slots[slot];
	if (!tally->pattern) {
		/* One that is common has come long before the table is full. */
		if (counter->count == ARRAY_SIZE(counter->used))
			return;
		*tally = (struct pattern_tally){ hash, must(strdup(pattern)) };
		counter->used[counter->count++] = tally;
	}
	if (tally->latest == row)
		return;
	tally->latest = row;
	tally->samples++;
	if (row->is_usual)
		tally->usual += row->per_s * row->ms;
	else
		tally->suspect += row->per_s * row->ms;
}

static void counter_clear(struct pattern_counter *counter)
{
	for (size_t i = 0; i < counter->count; i++) {
		free(counter->used[i]->pattern);
		counter->used[i]->pattern = NULL;
	}
	counter->count = 0;
	counter->suspect = counter->usual = 0;
}

static void count_field(struct pattern_counter *counter, const struct request_rows *rows,
			enum request_field field)
{
	for_each_row(it, rows) {
		counter->row = it;
		if (it->is_usual)
			counter->usual += it->per_s * it->ms;
		else
			counter->suspect += it->per_s * it->ms;
		patterns_suggest(&it->text, field, count_pattern, counter);
	}
}

static double worth_as_usual_parameter(const struct pattern_counter *counter,
				       const struct pattern_tally *tally)
{
	if (!counter->usual)
		return tally->suspect > BLIND_USUAL_PART * counter->suspect ? tally->suspect : 0;
	return tally->usual;
}

/* 0 if it is not worth trying. */
static double worth_of(const struct pattern_counter *counter, const struct pattern_tally *tally,
		       enum request_field field)
{
	double excess = tally->suspect - tally->usual;

	if (field == REQ_ODD_QUERY)
		return worth_as_usual_parameter(counter, tally);
	if (tally->samples < LEAST_TRAIT_SAMPLES)
		return 0;
	if (field == REQ_HEADERS)
		return tally->samples;
	if (field_excludes(field))
		return tally->usual > USUAL_PART * counter->usual ? tally->usual : 0;
	return excess > SUSPECT_PART * counter->suspect ? excess : 0;
}

static int by_worth(const void *left, const void *right)
{
	const struct pattern_tally *a = *(struct pattern_tally *const *)left;
	const struct pattern_tally *b = *(struct pattern_tally *const *)right;

	if (a->worth != b->worth)
		return a->worth < b->worth ? 1 : -1;
	return strcmp(a->pattern, b->pattern);
}

/* Of two traits that fit the same samples, the search takes the first: the narrower. */
static int by_narrowness(const void *left, const void *right)
{
	const char *a = (*(struct pattern_tally *const *)left)->pattern;
	const char *b = (*(struct pattern_tally *const *)right)->pattern;

	if ((*a == '*') != (*b == '*'))
		return *a == '*' ? 1 : -1;
	if (strlen(a) != strlen(b))
		return strlen(a) < strlen(b) ? 1 : -1;
	return strcmp(a, b);
}

static size_t most_patterns(enum request_field field)
{
	if (field == REQ_ODD_QUERY)
		return PATTERNS_BYTES;
	/* Each name gives two traits. */
	if (field == REQ_HEADERS)
		return MAX_TRAITS / 2;
	return field_excludes(field) ? MAX_EXCLUDED_TRAITS : MAX_TRAITS;
}

/* Visitors have these two once they have passed a challenge, so under strain more do than usual. */
static bool comes_with_challenge(const char *name)
{
	return !strcmp(name, "cookie") || !strcmp(name, "referer");
}

/* Absence comes first, as the plainer sign of a program that is no browser. */
static void add_header_traits(struct pattern_tally **names, size_t count, struct pattern_list *list)
{
	char pattern[FIELD_NAME_SIZE + sizeof(":*")];

	for (size_t i = 0; i < count; i++) {
		snprintf(pattern, sizeof(pattern), "%s:", names[i]->pattern);
		patterns_add(list, pattern);
	}
	for (size_t i = 0; i < count; i++) {
		snprintf(pattern, sizeof(pattern), "%s:*", names[i]->pattern);
		if (!comes_with_challenge(names[i]->pattern))
			patterns_add(list, pattern);
	}
}

static void choose_traits(struct pattern_counter *counter, enum request_field field,
			  struct pattern_list *list)
{
	struct pattern_tally **used = counter->used;
	size_t count = 0, bytes = 1;

	for (size_t i = 0; i < counter->count; i++)
		used[i]->worth = worth_of(counter, used[i], field) /
				 (double)(LENGTH_ALLOWANCE + strlen(used[i]->pattern));
	qsort(used, counter->count, sizeof(struct pattern_tally *), by_worth);
	for (; count < MIN(counter->count, most_patterns(field)) && used[count]->worth > 0;
	     count++) {
		bytes += strlen(used[count]->pattern) + 1;
		if (bytes > PATTERNS_BYTES)
			break;
	}
	if (field == REQ_HEADERS) {
		add_header_traits(used, count, list);
		return;
	}
	qsort(used, count, sizeof(struct pattern_tally *), by_narrowness);
	for (size_t i = 0; i < count; i++)
		patterns_add(list, used[i]->pattern);
}

struct pattern_list *field_patterns(struct request_match *match, enum request_field field)
{
	switch (field) {
	case REQ_HEADERS:
		return &match->headers;
	case REQ_PATH:
	case REQ_NOT_PATH:
		return &match->paths;
	case REQ_AGENT:
	case REQ_NOT_AGENT:
		return &match->agents;
	case REQ_METHOD:
		return &match->methods;
	case REQ_HOST:
		return &match->hosts;
	default:
		return &match->queries;
	}
}

static void mark_rows(struct request_rows *rows, const struct request_match *match,
		      enum request_field field, int bit)
{
	for_each_row(it, rows)
		if (request_fits(match, &it->text) != field_excludes(field))
			it->fields[field] |= 1ULL << bit;
}

static void mark_field(struct request_rows *rows, const struct pattern_list *list,
		       enum request_field field)
{
	struct request_match match = { .queries_are_usual = field == REQ_ODD_QUERY };
	struct pattern_list *tried = field_patterns(&match, field);
	int bit = 0;

	/* All its patterns make one trait. */
	if (field == REQ_ODD_QUERY) {
		*tried = *list;
		if (list->text[0])
			mark_rows(rows, &match, field, 0);
		return;
	}
	for_each_pattern(pattern, list) {
		*tried = (struct pattern_list){};
		patterns_add(tried, pattern);
		mark_rows(rows, &match, field, bit++);
	}
}

void traits_find(struct request_rows *rows, struct traits *traits)
{
	struct pattern_counter *counter = must(calloc(1, sizeof(*counter)));

	*traits = (struct traits){};
	for (int field = 0; field < REQ_TRAIT_FIELDS; field++) {
		count_field(counter, rows, field);
		choose_traits(counter, field, &traits->of[field]);
		counter_clear(counter);
		mark_field(rows, &traits->of[field], field);
	}
	for_each_row(it, rows)
		it->fields[REQ_SOURCE] = it->sample->source;
	free(counter);
}
