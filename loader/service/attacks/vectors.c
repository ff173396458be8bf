#include "service/attacks/vectors.h"

#include "base/util.h"
#include "flood/describe.h"
#include "flood/search.h"
#include "flood/traffic.h"

/* This runs in the service's loop, and so few are fitted in about a millisecond. */
#define MOST_FITTED_SAMPLES 512
#define LEAST_FITTED_SAMPLES 20
/* Less than this part of the flood is what the other signatures miss by chance. */
#define LEAST_VECTOR_PART 0.08

static int vector_of(const struct tracked_attack *attack, const struct pkt_sample *sample)
{
	for (int i = 0; i < attack->record.vector_count; i++)
		if (attack->fitted & 1U << i && signature_fits(&attack->signatures[i], sample))
			return i;
	return -1;
}

/* Returns whether it found one. */
static bool fit_another(struct tracked_attack *attack, struct sample_run run)
{
	struct point points[MOST_FITTED_SAMPLES];
	struct search search = { .points = points };
	size_t stride = howmany(run.count, MOST_FITTED_SAMPLES);
	struct attack_vector vector;
	double hostile = 0;
	struct point sum;
	int index;

	for (size_t i = 0; i < run.count; i += stride) {
		const struct weighed_sample *it = &run.items[i];

		if (!it->is_hostile)
			continue;
		hostile += it->packets;
		if (vector_of(attack, &it->sample) < 0)
			points[search.count++] =
				(struct point){ .sample = &it->sample, .suspect = it->packets };
	}
	if (search.count < LEAST_FITTED_SAMPLES)
		return false;
	search_seed(&search);
	search_fit(&search, 1);
	sum = search_sum(&search);
	if (sum.samples < LEAST_FITTED_SAMPLES || sum.suspect < LEAST_VECTOR_PART * hostile)
		return false;
	signature_describe(&search.signature, vector.description, sizeof(vector.description));
	index = attack_add_vector(&attack->record, vector.description, 0);
	if (index < 0 || attack->fitted & 1U << index)
		return false;
	attack->signatures[index] = search.signature;
	attack->fitted |= 1U << index;
	return true;
}

/* The hostile samples go first, so that a stride over them wastes none of its steps. */
static struct sample_run hostile_part(struct sample_run run)
{
	struct sample_run part = { run.items };

	for_each_sample(it, run)
	{
		struct weighed_sample moved = *it;

		if (!it->is_hostile)
			continue;
		*it = part.items[part.count];
		part.items[part.count++] = moved;
	}
	return part;
}

void vectors_update(struct tracked_attack *attack, struct sample_run run,
		    const struct sighting *sighting)
{
	struct attack_record *record = &attack->record;
	struct sample_run hostile = hostile_part(run);
	double packets[MAX_VECTORS] = {};

	while (sighting->is_flooded && fit_another(attack, hostile))
		continue;
	for_each_sample(it, run)
	{
		int vector = vector_of(attack, &it->sample);

		it->is_flood =
			it->is_hostile || (vector >= 0 && !(it->sample.flags & PKT_F_ESTABLISHED));
		if (it->is_flood && vector >= 0)
			packets[vector] += it->packets;
	}
	for (int i = 0; sighting->is_flooded && i < record->vector_count; i++)
		record->vectors[i].peak_per_s =
			MAX(record->vectors[i].peak_per_s, sighting_per_s(sighting, packets[i]));
}
