#include <stdio.h>
#include <string.h>

#include "commands/common/totals.h"
#include "commands/top/top.h"
#include "flood/describe.h"
#include "policy/protocol.h"

const char *top_report_ban(enum ban_cover ban)
{
	static const char *const names[] = { [BAN_PART] = "part", [BAN_ALL] = "all" };

	return names[ban];
}

struct quantity top_report_ports(const struct top_talker *talker, int width)
{
	struct quantity out = {};

	for (int i = 0; i < TALKER_PORTS && talker->ports[i].votes; i++) {
		const struct talker_port *it = &talker->ports[i];
		size_t end = strlen(out.text);
		/* A precision of 0 prints nothing for port 0. */
		int added = snprintf(out.text + end, sizeof(out.text) - end, "%s%.16s%s%.0u",
				     i ? " " : "", protocol_format(it->protocol).text,
				     it->port ? "/" : "", it->port);

		if ((int)end + added > width) {
			out.text[end] = '\0';
			break;
		}
	}
	return out;
}

static json_t *source_json(const struct top_source *source)
{
	const struct top_talker *talker = &source->talker;
	json_t *ports = json_array();

	for (int i = 0; i < TALKER_PORTS && talker->ports[i].votes; i++) {
		const struct talker_port *it = &talker->ports[i];

		json_array_append_new(ports, json_pack("{ss so?}", "protocol",
						       protocol_format(it->protocol).text, "port",
						       it->port ? json_integer(it->port) : NULL));
	}
	return json_pack("{ss sI sI sI sI s{sI sI sI} so sb ss?}", "address",
			 prefix_format(&talker->source).text, "score", talker->score, "passed",
			 talker->passed, "refused", talker->refused, "bytes", talker->bytes,
			 "rates", "passed", source->passed_per_s, "refused", source->refused_per_s,
			 "bytes", source->bytes_per_s, "ports", ports, "banned",
			 source->ban != BAN_NONE, "ban_covers", top_report_ban(source->ban));
}

static json_t *row_json(const struct top_source *row)
{
	return json_pack("{ss sI sI sI s{sI sI} ss?}", "key", row->name.text, "score",
			 row->talker.score, "passed", row->talker.passed, "refused",
			 row->talker.refused, "rates", "passed", row->passed_per_s, "refused",
			 row->refused_per_s, "ban_covers", top_report_ban(row->ban));
}

json_t *top_report_json(const struct top_model *model)
{
	const struct policy *policy = model->sample.inst.gen->policy;
	json_t *tables = json_array(), *sources = json_array();

	for (int i = 0; i < policy->limit_count; i++)
		json_array_append_new(
			tables, json_pack("{ss sI sI}", "name", policy->limits[i].name, "used",
					  model->tables[i].used, "slots", model->tables[i].slots));
	for (size_t i = 0; i < model->source_count; i++)
		json_array_append_new(sources, (model->by == BY_SOURCE ? source_json : row_json)(
						       &model->sources[i]));
	return json_pack(
		"{ss so so so sI ss so so}", "interface", model->sample.inst.iface.name, "rates",
		attached_totals_json(model->sample.inst.gen, &model->rates), "totals",
		attached_totals_json(model->sample.inst.gen, &model->sample.totals), "tables",
		tables, "bans", (json_int_t)model->ban_count, "by", top_key_names[model->by].name,
		model->by == BY_SOURCE ? "sources" : "rows", sources, "adaptive",
		live_limits_json(model->sample.inst.gen, &model->sample.totals));
}

static void print_source(const struct top_source *source)
{
	const struct top_talker *talker = &source->talker;

	printf("%-24s %9llu %9llu %12llu %11llu %11llu %9llu %-4s %s\n",
	       prefix_format(&talker->source).text, source->passed_per_s, source->refused_per_s,
	       8 * source->bytes_per_s, talker->passed, talker->refused, talker->score,
	       top_report_ban(source->ban) ?: "-", top_report_ports(talker, INT_MAX).text);
}

static void print_rows(const struct top_model *model)
{
	printf("\n%9s %9s %11s %11s %-4s %s\n", "PASSED/s", "REFUSED/s", "PASSED", "REFUSED", "BAN",
	       top_key_names[model->by].heading);
	for (const struct top_source *row = model->sources;
	     row < model->sources + model->source_count; row++)
		printf("%9llu %9llu %11llu %11llu %-4s %s\n", row->passed_per_s, row->refused_per_s,
		       row->talker.passed, row->talker.refused, top_report_ban(row->ban) ?: "-",
		       row->name.text);
}

void top_report_print(const struct top_model *model)
{
	const struct policy *policy = model->sample.inst.gen->policy;
	char line[LIVE_LINE_BYTES];

	printf("%s, per second:\n", model->sample.inst.iface.name);
	totals_print(policy, &model->rates);
	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		if (live_limit_line(model->sample.inst.gen, &model->sample.totals, i, line))
			puts(line);
	if (policy->limit_count)
		printf("\n%-24s %14s %16s\n", "TABLE", "USED", "SLOTS");
	for (int i = 0; i < policy->limit_count; i++)
		printf("%-24s %14llu %16llu\n", policy->limits[i].name, model->tables[i].used,
		       model->tables[i].slots);
	printf("\n%zu ban%s\n", model->ban_count, model->ban_count == 1 ? "" : "s");
	if (model->by != BY_SOURCE) {
		print_rows(model);
		return;
	}
	if (model->source_count)
		printf("\n%-24s %9s %9s %12s %11s %11s %9s %-4s %s\n", "SOURCE", "PASSED/s",
		       "REFUSED/s", "BIT/s", "PASSED", "REFUSED", "SCORE", "BAN", "PORTS");
	for (size_t i = 0; i < model->source_count; i++)
		print_source(&model->sources[i]);
}
