#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "commands/bans/bans.h"
#include "policy/dns_groups.h"
#include "policy/protocol.h"
#include "service/entry_json.h"

bool entry_is_ban(const struct dynset_entry *entry, const void *unused)
{
	return !entry->group[0];
}

static void append(struct scope *scope, const char *before, const char *word)
{
	size_t len = strlen(scope->text);

	snprintf(scope->text + len, sizeof(scope->text) - len, "%s%s", len ? before : "", word);
}

struct scope entry_scope(const struct dynset_entry *entry)
{
	const struct ports *ports = &entry->ports;
	__u64 implied[4];
	struct scope out = {};

	match_protocols(&(struct match){ .ports = *ports }, implied);
	if (memcmp(implied, entry->protocols, sizeof(implied)) != 0)
		for (int i = 0; i < PROTOCOL_COUNT; i++)
			if (protocols_have(entry->protocols, i))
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

static __u64 seconds_left(const struct dynset_entry *entry, __u64 now_ns)
{
	return howmany(entry->until_ns - MIN(now_ns, entry->until_ns), NS_PER_S);
}

struct quantity entry_time_left(const struct dynset_entry *entry, __u64 now_ns)
{
	if (entry->until_ns == FOREVER)
		return (struct quantity){ "forever" };
	return duration_format(seconds_left(entry, now_ns) * 1000);
}

struct quantity entry_origin(const struct dynset_entry *entry)
{
	struct quantity out = { "manual" };

	if (origin_is_dns(entry->limit))
		snprintf(out.text, sizeof(out.text), "verified by DNS");
	else if (entry->limit[0])
		snprintf(out.text, sizeof(out.text), "limit %s", entry->limit);
	return out;
}

json_t *listing_json(const struct dynset_entry *entry, __u64 now_ns)
{
	json_t *json = json_pack(
		"{ss so?}", "address", prefix_format(&entry->prefix).text, "seconds_left",
		entry->until_ns == FOREVER ? NULL : json_integer(seconds_left(entry, now_ns)));

	json_object_update_new(json, record_of_kind(entry));
	json_object_del(json, "group");
	return json;
}

json_t *listings_json(const struct dynset_entries *entries, __u64 now_ns)
{
	json_t *list = json_array();

	for (size_t i = 0; i < entries->count; i++)
		json_array_append_new(list, listing_json(&entries->items[i], now_ns));
	return list;
}

void entries_print(const struct dynset_entries *entries, __u64 now_ns)
{
	int address_width = strlen("ADDRESS"), origin_width = strlen("manual");

	for (size_t i = 0; i < entries->count; i++) {
		int address = strlen(prefix_format(&entries->items[i].prefix).text);
		int origin = strlen(entry_origin(&entries->items[i]).text);

		address_width = MAX(address_width, address);
		origin_width = MAX(origin_width, origin);
	}
	for (size_t i = 0; i < entries->count; i++) {
		const struct dynset_entry *entry = &entries->items[i];
		bool ban = !entry->group[0];

		if (!i)
			printf("%-*s  %-12s  %-*s%s\n", address_width, "ADDRESS", "LEFT",
			       ban ? origin_width + 2 : 0, "BY", ban ? "COVERS" : "");
		printf("%-*s  %-12s  %-*s%s\n", address_width, prefix_format(&entry->prefix).text,
		       entry_time_left(entry, now_ns).text, ban ? origin_width + 2 : 0,
		       entry_origin(entry).text, ban ? entry_scope(entry).text : "");
	}
}
