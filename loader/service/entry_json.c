#include "service/entry_json.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "policy/protocol.h"

#define TIMESTAMP "%Y-%m-%dT%H:%M:%S"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

struct moment moment_now(const struct generation *gen)
{
	return (struct moment){ time_ns(CLOCK_REALTIME), generation_now_ns(gen) };
}

struct quantity timestamp_format(__u64 wall_ns)
{
	time_t seconds = (time_t)(wall_ns / NS_PER_S);
	struct quantity out;
	struct tm tm;
	size_t len = strftime(out.text, sizeof(out.text), TIMESTAMP, gmtime_r(&seconds, &tm));

	snprintf(out.text + len, sizeof(out.text) - len, ".%03lluZ",
		 wall_ns % NS_PER_S / NS_PER_MS);
	return out;
}

bool timestamp_parse(const char *text, __u64 *wall_ns)
{
	struct tm tm = {};
	const char *rest = strptime(text, TIMESTAMP ".", &tm);

	if (!rest)
		return false;
	*wall_ns = timegm(&tm) * NS_PER_S + strtoull(rest, NULL, 10) * NS_PER_MS;
	/* This also refuses a date that has overflowed. */
	return !strcmp(text, timestamp_format(*wall_ns).text);
}

struct quantity record_expiry(const struct dynset_entry *entry, struct moment now)
{
	return timestamp_format(now.wall_ns + entry->until_ns - now.kernel_ns);
}

json_t *record_protocol(__u8 protocol)
{
	return json_string(protocol_format(protocol).text);
}

json_t *record_of_kind(const struct dynset_entry *entry)
{
	const char *limit = entry->limit[0] ? entry->limit : NULL;
	json_t *protocols, *ports;

	if (entry->group[0])
		return json_pack("{ss? ss}", "limit", limit, "group", entry->group);
	protocols = json_array();
	for (int i = 0; i < PROTOCOL_COUNT; i++)
		if (protocols_have(entry->protocols, i))
			json_array_append_new(protocols, record_protocol(i));
	ports = json_array();
	for (int i = 0; i < entry->ports.count; i++)
		json_array_append_new(ports,
				      json_string(port_range_format(entry->ports.ranges[i]).text));
	return json_pack("{ss? so so}", "limit", limit, "protocols", protocols, "ports", ports);
}

json_t *entry_to_json(const struct dynset_entry *entry, struct moment now)
{
	json_t *record =
		json_pack("{ss ss?}", "address", prefix_format(&entry->prefix).text, "until",
			  entry->until_ns == FOREVER ? NULL : record_expiry(entry, now).text);

	json_object_update_new(record, record_of_kind(entry));
	return record;
}

static bool is_absent(const json_t *json)
{
	return !json || json_is_null(json);
}

static bool read_name(const json_t *json, char name[NAME_SIZE])
{
	const char *text = json_string_value(json) ?: "";
	size_t len = strspn(text, NAME_CHARACTERS);

	if (!len || len >= NAME_SIZE || text[len])
		return is_absent(json);
	memcpy(name, text, len + 1);
	return true;
}

static bool read_expiry(const json_t *json, struct moment now, __u64 *until_ns)
{
	__u64 wall_ns;

	*until_ns = FOREVER;
	if (!timestamp_parse(json_string_value(json) ?: "", &wall_ns))
		return json_is_null(json);
	*until_ns = wall_ns > now.wall_ns ? now.kernel_ns + (wall_ns - now.wall_ns) : 0;
	return true;
}

static bool read_protocols(const json_t *list, __u64 protocols[4])
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *text = json_string_value(json_array_get(list, i)) ?: "";
		struct error ignored;

		/* To a policy this word means both families; here it is one protocol. */
		if (!strcmp(text, protocol_name(IPPROTO_ICMP)))
			protocols_add(protocols, IPPROTO_ICMP);
		else if (protocols_parse(text, protocols, &ignored))
			return false;
	}
	return json_is_array(list);
}

static bool read_ports(const json_t *list, struct ports *ports)
{
	struct error ignored;

	if (!json_is_array(list) || json_array_size(list) > MAX_PORT_RANGES)
		return false;
	ports->count = (int)json_array_size(list);
	for (int i = 0; i < ports->count; i++)
		if (port_range_parse(json_string_value(json_array_get(list, i)) ?: "",
				     &ports->ranges[i], &ignored))
			return false;
	return true;
}

int entry_from_json(json_t *record, struct moment now, struct dynset_entry *entry,
		    struct error *err)
{
	const char *address = json_string_value(json_object_get(record, "address")), *bad = NULL;

	*entry = (struct dynset_entry){};
	if (!address || prefix_parse(address, &entry->prefix, err))
		bad = "address";
	else if (!read_expiry(json_object_get(record, "until"), now, &entry->until_ns))
		bad = "until";
	else if (!read_name(json_object_get(record, "limit"), entry->limit))
		bad = "limit";
	else if (!read_name(json_object_get(record, "group"), entry->group))
		bad = "group";
	else if (entry->group[0])
		return 0;
	else if (!read_protocols(json_object_get(record, "protocols"), entry->protocols))
		bad = "protocols";
	else if (!read_ports(json_object_get(record, "ports"), &entry->ports))
		bad = "ports";
	return bad ? error_set(err, -EINVAL, "\"%s\" is missing or damaged", bad) : 0;
}
