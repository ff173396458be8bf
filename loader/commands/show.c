#include <stdio.h>

#include "base/util.h"
#include "commands/common/with_instance.h"
#include "kernel/state/rates.h"

/*
 * bpftool can write what no policy may say. Each of these becomes the nearest thing that one
 * can.
 */
static void make_legal(const struct limit *limit, struct rate_class *classes, __u32 frame_bytes)
{
	for (struct rate_class *cls = classes; cls < classes + limit->nr_classes; cls++) {
		__u64 *room = limit_is_window(limit) ? &cls->rate : &cls->burst;

		if (limit_is_window(limit))
			*cls = (struct rate_class){ .rate = MIN(cls->rate, MAX_WINDOW_COUNT) };
		if (!*room)
			cls->rate = 0;
		if (limit->count == COUNT_BYTES && *room && *room < frame_bytes) {
			notice("limit %s: %llu bytes cannot pass a full frame; showing %u",
			       limit->name, *room, frame_bytes);
			*room = frame_bytes;
		}
	}
	if (guarantees_trim(limit, classes))
		notice("limit %s: its live guarantees exceed its cap; showing what fits",
		       limit->name);
}

static int take_edits(const struct instance *inst, int index, struct limit *limit,
		      struct error *err)
{
	const struct generation *gen = inst->gen;
	struct rate_class classes[MAX_CLASSES] = {};

	if (!rate_classes_edited(gen, index))
		return 0;
	for (int i = 0; i < limit->nr_classes; i++) {
		int ret = rate_class_read_effective(gen, index, i, &classes[i], err);

		if (ret)
			return ret;
	}
	make_legal(limit, classes, gen->frame_bytes);
	/* In order: a default burst follows the rate, and a share's follows the cap's too. */
	for (int i = 0; i < limit->nr_classes; i++) {
		limit->classes[i].rate.amount = classes[i].rate;
		if (limit_burst(limit, i, gen->frame_bytes) != classes[i].burst) {
			limit->classes[i].burst = classes[i].burst;
			limit->classes[i].has_burst = true;
		}
	}
	return 0;
}

static int show(const struct args *args, struct instance *inst, struct error *err)
{
	/* A shallow copy: the groups stay the generation's. */
	struct policy *live = must(malloc(sizeof(*live)));
	char *text;
	int ret = 0;

	*live = *inst->gen->policy;
	for (int i = 0; !ret && i < inst->gen->nr_limits; i++)
		ret = take_edits(inst, i,
				 i < live->limit_count ? &live->limits[i] : &live->fragments, err);
	text = must(policy_format(live));
	if (!ret && args->json)
		print_json(json_pack("{ss ss}", "interface", inst->iface.name, "policy", text));
	else if (!ret)
		fputs(text, stdout);
	free(text);
	free(live);
	return ret;
}

int show_command(const struct args *args)
{
	return with_instance(args, args->operands[0], show);
}
