#include "service/origin/kinds.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/util.h"

/* Of a URI, for all but its exact name. */
#define READ_BYTES 400
#define MAX_HOST_BYTES 64
#define MAX_METHOD_BYTES 16
#define MAX_EXTENSION_BYTES 6
/* A parameter's value chooses what is done if it is such a word, and otherwise only to what. */
#define MAX_WORD_BYTES 16

/* A cost is the mean of about so many answers, and the coarser kind's counts as one more. */
#define COST_ANSWERS 24
/* A coarse kind speaks for requests that are new, so it learns only from those. */
#define NEW_ANSWERS 4
#define KNOWN_ANSWERS 3
/* Guesses count as so many answers at most. */
#define QUEUED_WEIGHT 2
#define GUESSED_ANSWERS 8
/* A queue that grows slowly must not pass for a cost that does. */
#define MAX_RISE_PER_S 0.01
/* A cache that begins to miss is believed at once, and one that begins to hit by and by. */
#define REACH_RISE 0.5F
#define SHARE_STEP 0.125F
#define STATIC_REACH 0.001F
#define LINGERING_SHARE 0.1F

struct spelling {
	size_t length;
	char text[MAX_METHOD_BYTES + MAX_HOST_BYTES + 2 * READ_BYTES];
};

static void spell(struct spelling *spelling, const char *text, size_t length)
{
	length = MIN(length, sizeof(spelling->text) - spelling->length);
	if (length)
		memcpy(spelling->text + spelling->length, text, length);
	spelling->length += length;
}

static void spell_start(struct spelling *spelling, const struct request_line *line, char level)
{
	spelling->length = 0;
	spell(spelling, &level, 1);
	spell(spelling, line->method.text, MIN(line->method.length, MAX_METHOD_BYTES));
	spell(spelling, line->host.text, MIN(line->host.length, MAX_HOST_BYTES));
}

static __u64 hash_of(const struct kinds *kinds, const void *bytes, size_t size)
{
	__u64 hash;

	crypto_shorthash((__u8 *)&hash, bytes, size, kinds->secret);
	return hash;
}

void kinds_name_exactly(const struct kinds *kinds, const struct request_line *line,
			struct kind_names *names)
{
	struct spelling exact;

	spell_start(&exact, line, KIND_EXACT);
	if (line->uri.length <= READ_BYTES)
		spell(&exact, line->uri.text, line->uri.length);
	else
		spell(&exact, (char *)(__u64[]){ hash_of(kinds, line->uri.text, line->uri.length) },
		      sizeof(__u64));
	names->at[KIND_EXACT] = hash_of(kinds, exact.text, exact.length);
}

/* Takes what comes before the next @separator off @rest. */
static struct slice cut(struct slice *rest, char separator)
{
	const char *found = memchr(rest->text, separator, rest->length);
	struct slice head = { rest->text, found ? (size_t)(found - rest->text) : rest->length };
	size_t taken = MIN(head.length + 1, rest->length);

	*rest = (struct slice){ rest->text + taken, rest->length - taken };
	return head;
}

static bool is_word(struct slice text)
{
	for (size_t i = 0; i < text.length; i++)
		if (!isalpha((unsigned char)text.text[i]) && text.text[i] != '_')
			return false;
	return text.length <= MAX_WORD_BYTES;
}

static void spell_path(struct spelling spellings[KIND_EXACT], struct slice path)
{
	size_t first_end = 0, dot = path.length;

	for (size_t i = 0; i < path.length; i++) {
		if (path.text[i] == '/') {
			spell(&spellings[KIND_FORM], "/", 1);
			dot = path.length;
			if (!first_end)
				first_end = i;
		} else if (path.text[i] == '.') {
			dot = i;
		}
		if (!isdigit((unsigned char)path.text[i]))
			spell(&spellings[KIND_SHAPE], path.text + i, 1);
		else if (!i || !isdigit((unsigned char)path.text[i - 1]))
			spell(&spellings[KIND_SHAPE], "#", 1);
	}
	spell(&spellings[KIND_SECTION], path.text, first_end ? first_end + 1 : path.length);
	if (path.length - dot > MAX_EXTENSION_BYTES)
		return;
	spell(&spellings[KIND_SECTION], path.text + dot, path.length - dot);
	spell(&spellings[KIND_FORM], path.text + dot, path.length - dot);
}

void kinds_name_coarsely(const struct kinds *kinds, const struct request_line *line,
			 struct kind_names *names)
{
	struct slice query = { line->uri.text, MIN(line->uri.length, READ_BYTES) };
	struct spelling spellings[KIND_EXACT];

	for (int level = 0; level < KIND_EXACT; level++)
		spell_start(&spellings[level], line, (char)level);
	spell_path(spellings, cut(&query, '?'));
	while (query.length) {
		struct slice value = cut(&query, '&'), name = cut(&value, '=');

		for (int level = 0; level < KIND_EXACT; level++)
			spell(&spellings[level], "&", 1);
		spell(&spellings[KIND_SECTION], name.text, name.length);
		spell(&spellings[KIND_SHAPE], name.text, name.length);
		if (is_word(value))
			spell(&spellings[KIND_SHAPE], value.text, value.length);
	}
	for (int level = 0; level < KIND_EXACT; level++)
		names->at[level] = hash_of(kinds, spellings[level].text, spellings[level].length);
}

static __u32 tag_of(__u64 name)
{
	return name >> 32 | 1;
}

static const struct kind *find(const struct kinds *kinds, __u64 name)
{
	const struct kind *set = kinds->sets[name % KIND_SETS];

	for (int way = 0; way < KIND_WAYS; way++)
		if (set[way].tag == tag_of(name))
			return &set[way];
	return NULL;
}

/* Those that were answered only once go first, so that random URLs push out their own kind. */
static bool is_worth_less(const struct kind *a, const struct kind *b)
{
	if ((a->answers > 1) != (b->answers > 1))
		return b->answers > 1;
	return a->used_s < b->used_s;
}

static struct kind *find_or_add(struct kinds *kinds, __u64 name)
{
	struct kind *set = kinds->sets[name % KIND_SETS], *least = set;

	for (struct kind *kind = set; kind < set + KIND_WAYS; kind++) {
		if (kind->tag == tag_of(name))
			return kind;
		if (is_worth_less(kind, least))
			least = kind;
	}
	*least = (struct kind){ .tag = tag_of(name) };
	return least;
}

bool kinds_is_static(const struct kinds *kinds, const struct kind_names *names)
{
	const struct kind *kind = find(kinds, names->at[KIND_EXACT]);

	return kind && kind->reach < STATIC_REACH;
}

static float weight_of(const struct kind *kind)
{
	if (kind->unqueued)
		return kind->unqueued;
	return MIN(kind->queued, QUEUED_WEIGHT);
}

struct estimate kinds_estimate(const struct kinds *kinds, const struct kind_names *names,
			       double usual_s)
{
	struct estimate estimate = { (float)usual_s, 1 };
	float coarser_weight = 0;

	for (int level = 0; level < KIND_LEVELS; level++) {
		const struct kind *kind = find(kinds, names->at[level]);
		float weight = kind ? weight_of(kind) : 0;

		if (!kind)
			continue;
		estimate.reach = kind->reach;
		estimate.lingers = kind->lingers > LINGERING_SHARE;
		if (weight == 0)
			continue;
		estimate.cost_s = (weight * kind->cost_s + coarser_weight * estimate.cost_s) /
				  (weight + coarser_weight);
		estimate.is_known |= level > KIND_FORM && kind->answers >= KNOWN_ANSWERS;
		estimate.is_measured |= level > KIND_FORM && kind->unqueued;
		estimate.is_settled = kind->unqueued == COST_ANSWERS;
		coarser_weight = 1;
	}
	return estimate;
}

static void learn_cost(struct kind *kind, struct kind_sample sample, double now_s)
{
	bool is_settled = kind->unqueued == COST_ANSWERS;
	double step_s;

	if (sample.queueing == QUEUED_MAYBE) {
		kind->queued = MIN(kind->queued + 1, GUESSED_ANSWERS);
		if (!kind->unqueued)
			kind->cost_s +=
				((float)sample.latency_s - kind->cost_s) / (float)kind->queued;
		return;
	}
	kind->unqueued += !is_settled;
	step_s = (sample.latency_s - kind->cost_s) / kind->unqueued;
	if (is_settled && sample.queueing == QUEUED_UNLIKELY) {
		double most_s = kind->cost_s * MAX_RISE_PER_S * (now_s - kind->raised_s);

		step_s = fmax(-most_s, fmin(step_s, most_s));
	}
	kind->cost_s += (float)step_s;
	kind->raised_s = now_s;
}

void kinds_learn(struct kinds *kinds, const struct kind_names *names, struct kind_sample sample,
		 double now_s)
{
	for (int level = KIND_EXACT; level >= 0; level--) {
		struct kind *kind = find_or_add(kinds, names->at[level]);

		if (!kind->answers)
			kind->reach = sample.reached;
		else if (sample.reached)
			kind->reach += REACH_RISE * (1 - kind->reach);
		else
			kind->reach -= SHARE_STEP * kind->reach;
		kind->lingers += SHARE_STEP * ((float)sample.lingered - kind->lingers);
		kind->answers = MIN(kind->answers + 1, COST_ANSWERS);
		kind->used_s = now_s;
		if (sample.reached)
			learn_cost(kind, sample, now_s);
		if (kind->answers > NEW_ANSWERS)
			return;
	}
}

void kinds_note_prompt(struct kinds *kinds, const struct kind_names *names, double admitted_s)
{
	struct kind *section = (struct kind *)find(kinds, names->at[KIND_SECTION]);

	if (section)
		section->prompt_s = fmax(section->prompt_s, admitted_s);
}

bool kinds_overtaken(const struct kinds *kinds, const struct kind_names *names, double admitted_s)
{
	const struct kind *section = find(kinds, names->at[KIND_SECTION]);

	return section && section->prompt_s > admitted_s;
}
