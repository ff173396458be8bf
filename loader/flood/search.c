#include "flood/search.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

/* These are parts of the suspects that the other clauses let in. */
#define TOLERANCE 0.005 /* may be lost for the sake of a narrower clause */
#define BLIND_TOLERANCE 0.1
#define SEED_PART 0.2
#define LISTED_PART 0.03 /* earns a value its place in a list */
#define PREFIX_COST 0.015
#define WIDTH_COST 0.2 /* of a range as wide as the field's usual values */

#define SEED_SAMPLES 10
#define LISTED_SAMPLES 3
#define SHORTEST_PREFIX 8
#define PASSES 2
#define BIT(field) (1U << (field))
#define PAYLOAD_FIELDS (BIT(PKT_FIELDS) - BIT(PKT_PAYLOAD_LENGTH))

/* The points that have one value. */
struct value_bin {
	__u64 value;
	double score;
	int suspects;
};

/* What is being fitted: some fields, over the points that fit all the other clauses. */
struct fit {
	struct search *search;
	double caution;
	__u32 fields;
	double score, suspect, slack;
	struct value_bin *bins; /* in order of value */
	size_t count;
};

#define for_each_member(it, fit)                                          \
	for (const struct point *(it) = (fit)->search->points;            \
	     (it) < (fit)->search->points + (fit)->search->count; (it)++) \
		if (!((it)->misses & ~(fit)->fields))

static double score_of(const struct fit *fit, const struct point *point)
{
	return point->suspect - fit->caution * (point->usual + (fit->caution > 1) * point->flow);
}

static void clause_set(struct search *search, int field, struct clause clause)
{
	search->signature.clauses[field] = clause;
	for (struct point *it = search->points; it < search->points + search->count; it++)
		it->misses = (it->misses & ~BIT(field)) |
			     !clause_holds(&clause, it->sample->fields[field]) << field;
}

static struct clause clause_of(__u64 mask, __u64 first, __u64 last)
{
	return (struct clause){ 1, mask, { { first, last } } };
}

static int by_value(const void *left, const void *right)
{
	const struct value_bin *a = left, *b = right;

	return (a->value > b->value) - (a->value < b->value);
}

/* Bins the first of @fields, but for the points that lack it. */
static void fit_begin(struct fit *fit, __u32 fields)
{
	int field = __builtin_ctz(fields);
	size_t count = 0;

	fit->fields = fields;
	fit->score = fit->suspect = 0;
	for_each_member(it, fit) {
		fit->score += score_of(fit, it);
		fit->suspect += it->suspect;
		if (it->sample->fields[field] != ABSENT)
			fit->bins[count++] =
				(struct value_bin){ it->sample->fields[field], score_of(fit, it),
						    it->suspect > 0 };
	}
	fit->slack = fit->suspect * (fit->search->blind ? BLIND_TOLERANCE : TOLERANCE);
	qsort(fit->bins, count, sizeof(*fit->bins), by_value);
	fit->count = 0;
	for (size_t i = 0; i < count; i++) {
		if (!fit->count || fit->bins[fit->count - 1].value != fit->bins[i].value) {
			fit->bins[fit->count++] = fit->bins[i];
			continue;
		}
		fit->bins[fit->count - 1].score += fit->bins[i].score;
		fit->bins[fit->count - 1].suspects += fit->bins[i].suspects;
	}
}

static struct value_bin best_bin(const struct fit *fit)
{
	struct value_bin best = {};

	for (size_t i = 0; i < fit->count; i++)
		if (fit->bins[i].score > best.score)
			best = fit->bins[i];
	return best;
}

/* This and the next return the score of *clause. */
static double best_list(const struct fit *fit, struct clause *clause)
{
	double score = 0, least = fmax(LISTED_PART * fit->suspect, fit->slack);

	*clause = (struct clause){ .mask = ~0ULL };
	for (const struct value_bin *it = fit->bins; it < fit->bins + fit->count; it++) {
		if (it->score < least || it->suspects < LISTED_SAMPLES ||
		    clause->count == MAX_ALTERNATIVES)
			continue;
		clause->spans[clause->count++] = (struct span){ it->value, it->value };
		score += it->score;
	}
	return clause->count ? score : -INFINITY;
}

/* Kadane's algorithm, with a toll on width, so that a few outliers do not stretch the range. */
static double best_range(const struct fit *fit, __u64 width, struct clause *clause)
{
	double toll = WIDTH_COST * fit->suspect / (double)width;
	double best = 0, best_score = -INFINITY, net = 0, score = 0;
	const struct value_bin *first = fit->bins;

	for (const struct value_bin *it = first; it < fit->bins + fit->count; it++) {
		net -= it > first ? toll * (double)(it->value - it[-1].value) : 0;
		if (net <= 0) {
			first = it;
			net = score = 0;
		}
		net += it->score;
		score += it->score;
		if (net > best) {
			best = net;
			best_score = score;
			*clause = clause_of(~0ULL, first->value, it->value);
		}
	}
	return best_score;
}

/* @width is that of the field's usual values, or 0 if a range of them would mean nothing. */
static void fit_numbers(struct fit *fit, int field, __u64 width)
{
	struct clause list, range = {};
	double listed, ranged;
	bool narrow;

	fit_begin(fit, BIT(field));
	listed = best_list(fit, &list);
	ranged = width ? best_range(fit, width, &range) : -INFINITY;
	narrow = range.spans->last - range.spans->first < width / 2;
	if (listed < fmax(fit->score, ranged) - fit->slack)
		list = ranged > fit->score + (narrow ? -fit->slack : fit->slack)
			       ? range
			       : (struct clause){};
	clause_set(fit->search, field, list);
}

/*
 * Adds the best prefixes over @count bins to @clause, and returns their score less their costs. If
 * they do not all fit, clause->count says how many there are.
 */
/* NOLINTNEXTLINE(misc-no-recursion): at most 64 deep */
static double best_prefixes(const struct fit *fit, const struct value_bin *bins, size_t count,
			    double cost, struct clause *clause)
{
	__u64 differ = bins[0].value ^ bins[count - 1].value, had = clause->count;
	int bits = differ ? 64 - __builtin_clzll(differ) : 0;
	int length = (bins[0].value >> 32 == IPV4_FIELD >> 32 ? 32 : 64) - bits;
	double whole = -cost - fit->slack * bits / 4, parts = 0, gains = 0;
	size_t split = 0;

	for (size_t i = 0; i < count; i++) {
		whole += bins[i].score;
		gains += fmax(bins[i].score, 0);
		split += differ && !(bins[i].value >> (bits - 1) & 1);
	}
	if (differ && gains > cost)
		parts = best_prefixes(fit, bins, split, cost, clause) +
			best_prefixes(fit, bins + split, count - split, cost, clause);
	if (whole <= parts || length < SHORTEST_PREFIX ||
	    (bins[0].value < IPV4_FIELD && bins[count - 1].value >= IPV4_FIELD))
		return parts;
	clause->count = had + 1;
	if (had < MAX_ALTERNATIVES)
		clause->spans[had] = (struct span){ bins[0].value >> bits << bits,
						    bins[0].value | ((1ULL << bits) - 1) };
	return whole;
}

static void fit_addresses(struct fit *fit, int field)
{
	struct clause clause = { .count = MAX_ALTERNATIVES + 1, .mask = ~0ULL };
	double score = 0;

	fit_begin(fit, BIT(field));
	for (int dearer = 1; clause.count > MAX_ALTERNATIVES; dearer *= 2) {
		clause.count = 0;
		if (fit->count)
			best_prefixes(fit, fit->bins, fit->count,
				      dearer * PREFIX_COST * fit->suspect, &clause);
	}
	for (size_t i = 0; i < fit->count; i++)
		score += clause_holds(&clause, fit->bins[i].value) ? fit->bins[i].score : 0;
	clause_set(fit->search, field,
		   score < fit->score - fit->slack ? (struct clause){} : clause);
}

/* The host is told only within one IPv6 network. */
static void fit_destination(struct fit *fit)
{
	const struct clause *network = &fit->search->signature.clauses[PKT_DESTINATION];

	clause_set(fit->search, PKT_HOST, (struct clause){});
	fit_addresses(fit, PKT_DESTINATION);
	if (network->count == 1 && network->spans->first == network->spans->last &&
	    network->spans->first >> 32 != IPV4_FIELD >> 32)
		fit_numbers(fit, PKT_HOST, 0);
}

/* As many bits as may be of the commonest combination. */
static void fit_flags(struct fit *fit)
{
	double scores[256] = {}, best;
	__u64 common, mask = 0;

	fit_begin(fit, BIT(PKT_TCP_FLAGS));
	common = best_bin(fit).value;
	best = fit->score;
	for (int i = 1; i < 256; i++) {
		for (size_t bin = 0; bin < fit->count; bin++)
			scores[i] += (fit->bins[bin].value ^ common) & i ? 0 : fit->bins[bin].score;
		best = fmax(best, scores[i]);
	}
	for (int i = 1; i < 256; i++)
		if (fit->count && scores[i] >= best - fit->slack &&
		    __builtin_popcount(i) > __builtin_popcountll(mask))
			mask = i;
	clause_set(fit->search, PKT_TCP_FLAGS,
		   mask ? clause_of(ABSENT | mask, common & mask, common & mask)
			: (struct clause){});
}

static const __u8 *payload_of(const struct point *point, int *length)
{
	*length = (int)MIN(point->sample->fields[PKT_PAYLOAD_LENGTH], LEADING_BYTES);
	return (const __u8 *)&point->sample->fields[PKT_PAYLOAD];
}

static void commonest_bytes(const struct fit *fit, __u8 common[LEADING_BYTES])
{
	double votes[LEADING_BYTES][256] = {};
	int length;

	for_each_member(it, fit) {
		const __u8 *bytes = payload_of(it, &length);

		for (int i = 0; i < length; i++)
			votes[i][bytes[i]] += score_of(fit, it);
	}
	for (int i = 0; i < LEADING_BYTES; i++)
		for (int byte = 0; byte < 256; byte++)
			common[i] = votes[i][byte] > votes[i][common[i]] ? byte : common[i];
}

/* As long a run as may be of the commonest bytes. */
static void fit_payload(struct fit *fit)
{
	__u64 common[LEADING_BYTES / 8] = {}, mask[LEADING_BYTES / 8] = {};
	double scores[LEADING_BYTES][MAX_PAYLOAD_BYTES + 1] = {}, best;
	int offset = 0, length = 0, saved;

	fit_begin(fit, PAYLOAD_FIELDS);
	commonest_bytes(fit, (__u8 *)common);
	for_each_member(it, fit) {
		const __u8 *bytes = payload_of(it, &saved);

		for (int i = saved - 1, run = 0; i >= 0; i--) {
			run = bytes[i] == ((__u8 *)common)[i] ? run + 1 : 0;
			scores[i][MIN(run, MAX_PAYLOAD_BYTES)] += score_of(fit, it);
		}
	}
	best = fit->score;
	for (int i = 0; i < LEADING_BYTES; i++)
		for (int run = MAX_PAYLOAD_BYTES; run; run--) {
			scores[i][run - 1] += scores[i][run];
			best = fmax(best, scores[i][run]);
		}
	for (int i = 0; i < LEADING_BYTES; i++)
		for (int run = length + 1; run <= MAX_PAYLOAD_BYTES; run++)
			if (scores[i][run] > fmax(best - fit->slack, 0)) {
				offset = i;
				length = run;
			}
	memset((__u8 *)mask + offset, 0xff, length);
	clause_set(fit->search, PKT_PAYLOAD_LENGTH,
		   length ? clause_of(~0ULL, offset + length, ~0ULL) : (struct clause){});
	for (size_t i = 0; i < ARRAY_SIZE(mask); i++)
		clause_set(fit->search, PKT_PAYLOAD + (int)i,
			   mask[i] ? clause_of(mask[i], common[i] & mask[i], common[i] & mask[i])
				   : (struct clause){});
}

void search_set(struct search *search, const struct signature *signature)
{
	for (int field = 0; field < PKT_FIELDS; field++)
		clause_set(search, field, signature->clauses[field]);
}

void search_seed(struct search *search)
{
	struct fit fit = { search, 1, .bins = must(calloc(search->count + 1, sizeof(*fit.bins))) };

	search_set(search, &(struct signature){});
	for (int field = PKT_PROTOCOL; field <= PKT_TTL; field++) {
		struct value_bin best;

		fit_begin(&fit, BIT(field));
		best = best_bin(&fit);
		if (best.suspects >= SEED_SAMPLES && best.score >= SEED_PART * fit.score)
			clause_set(search, field, clause_of(~0ULL, best.value, best.value));
	}
	free(fit.bins);
}

/* The protocol stays as it was seeded: one limit is for one protocol. */
void search_fit(struct search *search, double caution)
{
	struct fit fit = { search, caution,
			   .bins = must(calloc(search->count + 1, sizeof(*fit.bins))) };

	for (int pass = 0; pass < PASSES; pass++) {
		fit_numbers(&fit, PKT_TTL, 256);
		fit_numbers(&fit, PKT_LENGTH, 1500);
		fit_numbers(&fit, PKT_SOURCE_PORT, 65536);
		fit_numbers(&fit, PKT_PORT, 65536);
		fit_destination(&fit);
		fit_flags(&fit);
		fit_numbers(&fit, PKT_FRAGMENT, 0);
		fit_addresses(&fit, PKT_SOURCE);
		fit_payload(&fit);
	}
	free(fit.bins);
}

struct point search_sum(const struct search *search)
{
	struct point sum = {};

	for (const struct point *it = search->points; it < search->points + search->count; it++) {
		if (it->misses)
			continue;
		sum.suspect += it->suspect;
		sum.usual += it->usual;
		sum.flow += it->flow;
		sum.samples += it->suspect > 0;
	}
	return sum;
}
