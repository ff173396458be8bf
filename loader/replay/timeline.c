#include "base/util.h"
#include "replay/report.h"

/* A round width that is a multiple of the last, so that no bin has to be split. */
static __u64 next_width_ns(__u64 bin_ns)
{
	static const __u32 widths_ms[] = {
		2,     10,     20,     100,	200,	 1000,	   2000,     10000,    30000,
		60000, 300000, 600000, 1800000, 3600000, 10800000, 21600000, 86400000,
	};

	for (size_t i = 0; i < ARRAY_SIZE(widths_ms); i++)
		if (widths_ms[i] * NS_PER_MS > bin_ns)
			return widths_ms[i] * NS_PER_MS;
	return 2 * bin_ns;
}

static void widen(struct timeline *timeline)
{
	struct timeline wide = { .bin_ns = next_width_ns(timeline->bin_ns) };

	wide.start_ns = timeline->start_ns - timeline->start_ns % wide.bin_ns;
	for (int i = 0; i < timeline->count; i++) {
		int to = (timeline->start_ns - wide.start_ns + i * timeline->bin_ns) / wide.bin_ns;

		wide.bins[to].offered += timeline->bins[i].offered;
		wide.bins[to].passed += timeline->bins[i].passed;
		wide.count = to + 1;
	}
	*timeline = wide;
}

struct bin *timeline_at(struct timeline *timeline, __u64 at_ns)
{
	__u64 index;

	if (!timeline->bin_ns) {
		timeline->bin_ns = NS_PER_MS;
		timeline->start_ns = at_ns - at_ns % NS_PER_MS;
	}
	at_ns = MAX(at_ns, timeline->start_ns);
	while ((at_ns - timeline->start_ns) / TIMELINE_BINS >= timeline->bin_ns)
		widen(timeline);
	/* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the loop ends only on a wider bin. */
	index = (at_ns - timeline->start_ns) / timeline->bin_ns;
	timeline->count = MAX(timeline->count, (int)index + 1);
	return &timeline->bins[index];
}

struct bin timeline_peak(const struct timeline *timeline, __u64 bins)
{
	struct bin run = {}, peak = {};

	for (__u64 i = 0; i < (__u64)timeline->count; i++) {
		struct bin gone = i < bins ? (struct bin){} : timeline->bins[i - bins];

		run.offered += timeline->bins[i].offered - gone.offered;
		run.passed += timeline->bins[i].passed - gone.passed;
		peak.offered = MAX(peak.offered, run.offered);
		peak.passed = MAX(peak.passed, run.passed);
	}
	return peak;
}

json_t *timeline_json(const struct timeline *timeline)
{
	json_t *offered = json_array(), *passed = json_array();

	for (int i = 0; i < timeline->count; i++) {
		json_array_append_new(offered, json_integer(timeline->bins[i].offered));
		json_array_append_new(passed, json_integer(timeline->bins[i].passed));
	}
	return json_pack("{sI sI so so}", "start_ms", timeline->start_ns / NS_PER_MS, "bin_ms",
			 timeline->bin_ns / NS_PER_MS, "offered", offered, "passed", passed);
}
