#include "commands/replay/replay_output.h"

#include <stdio.h>

#include "base/util.h"
#include "commands/common/totals.h"
#include "commands/replay/traffic_args.h"

#define MAX_TABLES 5

/* The JSON, and the tables that show it. The text has its own form of the first @counters. */
struct view {
	json_t *json;
	struct table tables[MAX_TABLES];
	int count, counters;
};

static double in_ms(__u64 ns)
{
	return (double)ns / NS_PER_MS;
}

/* A pattern has no date. */
static struct quantity moment(const struct args *args, const struct report *report, __u64 at_ns)
{
	time_t seconds = at_ns / NS_PER_S;
	struct quantity out;
	struct tm utc;

	if (args->pattern)
		snprintf(out.text, sizeof(out.text), "%.3fs",
			 in_ms(at_ns - report->timeline.start_ns) / 1000);
	else
		strftime(out.text, sizeof(out.text), "%FT%TZ", gmtime_r(&seconds, &utc));
	return out;
}

static json_t *sources_json(const struct report *report)
{
	json_t *list = json_array();

	for (size_t i = 0; i < report->refused_count; i++) {
		const struct source_result *it = &report->refused[i];

		json_array_append_new(list, json_pack("{ss sI sI}", "address",
						      prefix_format(&it->source).text, "passed",
						      it->passed, "refused", it->refused));
	}
	return list;
}

static json_t *offenders_json(const struct args *args, const struct report *report)
{
	json_t *list = json_array();

	for (size_t i = 0; i < report->offenders.count; i++) {
		const struct penalised_source *it = &report->offenders.items[i];
		const struct policy *policy = report->policy;
		const char *name, *group;
		__u64 for_ms;

		if (it->limit < MAX_LIMITS) {
			const struct limit *limit = &policy->limits[it->limit];

			name = limit->name;
			group = limit->penalty.group < 0
					? ""
					: policy->groups[limit->penalty.group].name;
			for_ms = limit->penalty.for_ms;
		} else {
			const struct rule *rule = &policy->watch.rules[it->limit - MAX_LIMITS];

			name = rule->name;
			group = rule->group;
			for_ms = rule->for_ms;
		}
		json_array_append_new(list, json_pack("{ss ss ss ss? ss ss sI}", "address",
						      prefix_format(&it->prefix).text, "limit",
						      name, "penalty", *group ? "join" : "ban",
						      "group", *group ? group : NULL, "for",
						      duration_format(for_ms).text, "first",
						      moment(args, report, it->first_ns).text,
						      "times", it->times));
	}
	return list;
}

/* Shows up to @most rows of the array at @key, or the one object there, or with no key the top. */
static void add_table(struct view *view, const char *key, size_t most, struct table table)
{
	json_t *value = key ? json_object_get(view->json, key) : view->json;

	table.rows = json_is_array(value) ? json_incref(value) : json_pack("[O]", value);
	table.row_count = MIN(most, json_array_size(table.rows));
	view->tables[view->count++] = table;
}

static void add_counters(struct view *view)
{
	add_table(view, NULL, 1,
		  (struct table){ "Packets",
				  { { "packets", { "Offered" } },
				    { "passed", { "Passed" } },
				    { "queued", { "Queued" } },
				    { "refused", { "Refused" } },
				    { "denied", { "Of which denied" } },
				    { "banned", { "Of which banned" } } } });
	add_table(view, "limits", MAX_LIMITS,
		  (struct table){ "Limits",
				  { { "name", { "Limit" } },
				    { "passed", { "Passed" } },
				    { "refused", { "Refused" } },
				    { "would_refuse", { "Would refuse" } } } });
	view->counters = view->count;
}

static void view_report(const struct args *args, const struct replay_output *replay_output,
			struct view *view)
{
	const struct report *report = replay_output->reports[0];
	const struct waits *waits = &report->waits;

	view->json = totals_json(report->policy, &report->totals);
	json_object_update_new(view->json,
			       json_pack("{s{sI sI sf sf} so sb so so}", "queue", "delivered",
					 waits->delivered, "overflowed", waits->overflowed,
					 "mean_delay_ms", in_ms(waits->mean_ns), "max_delay_ms",
					 in_ms(waits->max_ns), "sources", sources_json(report),
					 "sources_exact", report->refused_exact, "penalised",
					 offenders_json(args, report), "timeline",
					 timeline_json(&report->timeline)));
	add_counters(view);
	add_table(view, "queue", waits->delivered + waits->overflowed,
		  (struct table){ "Queued packets",
				  { { "delivered", { "Delivered" } },
				    { "overflowed", { "Overflowed" } },
				    { "mean_delay_ms", { "Mean delay (ms)" } },
				    { "max_delay_ms", { "Longest (ms)" } } } });
	add_table(view, "sources", replay_output->top,
		  (struct table){ "Most refused",
				  { { "address", { "Source" } },
				    { "passed", { "Passed" } },
				    { "refused", { "Refused" } } } });
	add_table(view, "penalised", replay_output->top,
		  (struct table){ "Banned or demoted",
				  { { "address", { "Penalised" } },
				    { "limit", { "Limit" } },
				    { "penalty", { "Penalty" } },
				    { "group", { "Group" } },
				    { "for", { "For" } },
				    { "first", { "First" } },
				    { "times", { "Times" } } } });
}

/* Here a queued packet counts as what became of it, so that the four can be read side by side. */
static json_t *algorithm_json(const struct report *report, __u64 period_bins)
{
	const struct limit *limit = report->policy->limits;
	const struct waits *waits = &report->waits;

	return json_pack("{ss ss sI sI sI sI sI sf sf so}", "algorithm",
			 algorithm_names[limit->algorithm], "setting", compare_setting(limit).text,
			 "passed", report->totals.passed.packets + waits->delivered, "refused",
			 report->totals.refused.packets + waits->overflowed, "delayed",
			 waits->delivered, "bin_peak", timeline_peak(&report->timeline, 1).passed,
			 "period_peak", timeline_peak(&report->timeline, period_bins).passed,
			 "mean_delay_ms", in_ms(waits->mean_ns), "max_delay_ms",
			 in_ms(waits->max_ns), "timeline", timeline_json(&report->timeline));
}

static struct quantity peak_heading(__u64 ms)
{
	struct quantity out;

	snprintf(out.text, sizeof(out.text), "Peak/%.32s", duration_format(ms).text);
	return out;
}

static void view_comparison(const struct replay_output *replay_output, struct view *view)
{
	const struct timeline *timeline = &replay_output->reports[0]->timeline;
	const struct limit *limit = replay_output->reports[0]->policy->limits;
	struct rate rate = limit->classes[0].rate;
	__u64 bin_ms = MAX(timeline->bin_ns / NS_PER_MS, 1);
	__u64 period_bins = howmany(rate.period_ms, bin_ms);
	json_t *list = json_array();

	for (int i = 0; i < replay_output->count; i++)
		json_array_append_new(list, algorithm_json(replay_output->reports[i], period_bins));
	view->json = json_pack("{ss ss sI sI sI so}", "limit", limit->name, "rate",
			       rate_format(rate, limit->count == COUNT_BYTES).text, "packets",
			       timeline_peak(timeline, TIMELINE_BINS).offered, "bin_ms", bin_ms,
			       "period_ms", period_bins * bin_ms, "algorithms", list);
	add_table(view, NULL, 1,
		  (struct table){ "The limit",
				  { { "limit", { "Limit" } },
				    { "rate", { "Rate" } },
				    { "packets", { "Offered" } } } });
	add_table(view, "algorithms", ALGORITHM_COUNT,
		  (struct table){ "Algorithms",
				  { { "algorithm", { "Algorithm" } },
				    { "setting", { "With" } },
				    { "passed", { "Passed" } },
				    { "refused", { "Refused" } },
				    { "bin_peak", peak_heading(bin_ms) },
				    { "period_peak", peak_heading(period_bins * bin_ms) },
				    { "mean_delay_ms", { "Mean delay (ms)" } },
				    { "max_delay_ms", { "Longest (ms)" } } } });
	/* A bin as long as the period makes the two peaks one. */
	if (period_bins == 1)
		table_drop_column(&view->tables[view->count - 1], "bin_peak");
}

static void put_list(struct html *html, const char *label, const char *const *items, int count)
{
	if (!count)
		return;
	fputs("<p>", html->out);
	html_element(html, "b", label);
	for (int i = 0; i < count; i++) {
		html_text(html, i ? ", " : "");
		html_text(html, items[i]);
	}
	fputs("</p>\n", html->out);
}

static int write_page(const struct args *args, const struct replay_output *replay_output,
		      const struct view *view, struct error *err)
{
	const struct report *first = replay_output->reports[0];
	struct quantity start = moment(args, first, first->timeline.start_ns);
	struct curve curves[MAX_CURVES];
	char *policy = policy_format(first->policy);
	struct html html;

	html_begin(&html, "xdplimit replay");
	put_list(&html, "Traffic:", args->operands, args->operand_count);
	put_list(&html, "Pattern:", &args->pattern, !!args->pattern);
	put_list(&html, "Policy:", &args->config, !!args->config);
	for (size_t i = 0; i < replay_output->feed->note_count; i++)
		put_list(&html, "Note:", (const char *const *)&replay_output->feed->notes[i], 1);
	for (int i = 0; i < replay_output->count; i++) {
		const struct report *report = replay_output->reports[i];
		const char *name = algorithm_names[report->policy->limits->algorithm];

		curves[i] = (struct curve){ args->compare ? name : "passed", &report->timeline };
	}
	chart_draw(&html, &(struct chart){ curves, replay_output->count, "Packets",
					   args->pattern ? "the start" : start.text });
	for (int i = 0; i < view->count; i++)
		if (view->tables[i].row_count)
			html_table(&html, &view->tables[i]);
	if (!args->compare) {
		html_element(&html, "h2", "Policy");
		html_element(&html, "pre", policy);
	}
	free(policy);
	return html_save(&html, args->html, err);
}

static void print_text(const struct replay_output *replay_output, const struct view *view)
{
	if (view->counters)
		totals_print(replay_output->reports[0]->policy, &replay_output->reports[0]->totals);
	for (int i = view->counters; i < view->count; i++) {
		if (!view->tables[i].row_count)
			continue;
		if (i)
			putchar('\n');
		table_print(&view->tables[i]);
	}
}

int replay_output_present(const struct args *args, const struct replay_output *replay_output)
{
	int status = EXIT_SUCCESS;
	struct view view = {};
	struct error err;

	if (args->compare)
		view_comparison(replay_output, &view);
	else
		view_report(args, replay_output, &view);
	json_object_set_new(view.json, "notes", input_notes_json(replay_output->feed));

	if (args->json)
		print_json(json_incref(view.json));
	else
		print_text(replay_output, &view);
	input_print_notes(replay_output->feed);
	if (args->html && write_page(args, replay_output, &view, &err))
		status = fail(&err);

	for (int i = 0; i < view.count; i++)
		json_decref(view.tables[i].rows);
	json_decref(view.json);
	return status;
}
