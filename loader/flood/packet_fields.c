/* The search over the fields of packets. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "flood/fit.h"

/* A value is a seed if so many suspects have it, and such a part of the excess. */
#define SEED_SAMPLES 10
#define SEED_PART 0.2
#define PAYLOAD_FIELDS (BIT(PKT_FIELDS) - BIT(PKT_PAYLOAD_LENGTH))

_Static_assert(offsetof(struct pkt_sample, fields) == 0, "a point's sample is also its fields");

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

void search_seed(struct search *search)
{
	struct fit fit = fit_new(search, 1);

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
	struct fit fit = fit_new(search, caution);

	for (int pass = 0; pass < FIT_PASSES; pass++) {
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
