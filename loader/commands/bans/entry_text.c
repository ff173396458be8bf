#include "commands/bans/entry_text.h"

#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "policy/protocol.h"

static void append(struct scope *scope, const char *before, const char *word)
{
	size_t len = strlen(scope->text);

	snprintf(scope->text + len, sizeof(scope->text) - len, "%s%s", len ? before : "", word);
}

struct scope mark_scope(const struct mark *mark)
{
	const struct ports *ports = &mark->ports;
	__u64 implied[4];
	struct scope out = {};

	match_protocols(&(struct match){ .ports = *ports }, implied);
	if (memcmp(implied, mark->protocols, sizeof(implied)) != 0)
		for (int i = 0; i < PROTOCOL_COUNT; i++)
			if (protocols_have(mark->protocols, i))
				append(&out, ",", protocol_format(i).text);
	if (ports->count)
		append(&out, " ",
		       ports->ranges[0].first == ports->ranges[ports->count - 1].last ? "port"
										      : "ports");
	for (int i = 0; i < ports->count; i++)
		append(&out, i ? "," : " ", port_range_format(ports->ranges[i]).text);
	if (!out.text[0])
		append(&out, "", "all ports");
	return out;
}

static __u64 seconds_left(const struct mark *mark, __u64 now_ns)
{
	return howmany(mark->until_ns - MIN(now_ns, mark->until_ns), NS_PER_S);
}

struct quantity mark_time_left(const struct mark *mark, __u64 now_ns)
{
	if (mark->until_ns == FOREVER)
		return (struct quantity){ "forever" };
	return duration_format(seconds_left(mark, now_ns) * 1000);
}

struct quantity mark_origin(const struct mark *mark)
{
	struct quantity out = { "manual" };

	if (mark->limit[0])
		snprintf(out.text, sizeof(out.text), "limit %s", mark->limit);
	return out;
}

json_t *mark_json(const struct mark *mark, __u64 now_ns)
{
	json_t *json = json_pack(
		"{ss so? ss?}", "address", prefix_format(&mark->prefix).text, "seconds_left",
		mark->until_ns == FOREVER ? NULL : json_integer(seconds_left(mark, now_ns)),
		"limit", mark->limit[0] ? mark->limit : NULL);
	json_t *protocols, *ports;

	if (mark->group[0])
		return json;
	json_object_set_new(json, "protocols", protocols = json_array());
	for (int i = 0; i < PROTOCOL_COUNT; i++)
		if (protocols_have(mark->protocols, i))
			json_array_append_new(protocols, json_string(protocol_format(i).text));
	json_object_set_new(json, "ports", ports = json_array());
	for (int i = 0; i < mark->ports.count; i++)
		json_array_append_new(ports,
				      json_string(port_range_format(mark->ports.ranges[i]).text));
	return json;
}

json_t *marks_json(const struct marks *marks, __u64 now_ns)
{
	json_t *list = json_array();

	for (size_t i = 0; i < marks->count; i++)
		json_array_append_new(list, mark_json(&marks->items[i], now_ns));
	return list;
}

void marks_print(const struct marks *marks, __u64 now_ns)
{
	int address_width = strlen("ADDRESS"), origin_width = strlen("manual");

	for (size_t i = 0; i < marks->count; i++) {
		int address = strlen(prefix_format(&marks->items[i].prefix).text);
		int origin = strlen(mark_origin(&marks->items[i]).text);

		address_width = MAX(address_width, address);
		origin_width = MAX(origin_width, origin);
	}
	for (size_t i = 0; i < marks->count; i++) {
		const struct mark *mark = &marks->items[i];
		bool ban = !mark->group[0];

		if (!i)
			printf("%-*s  %-12s  %-*s%s\n", address_width, "ADDRESS", "LEFT",
			       ban ? origin_width + 2 : 0, "BY", ban ? "COVERS" : "");
		printf("%-*s  %-12s  %-*s%s\n", address_width, prefix_format(&mark->prefix).text,
		       mark_time_left(mark, now_ns).text, ban ? origin_width + 2 : 0,
		       mark_origin(mark).text, ban ? mark_scope(mark).text : "");
	}
}
