#include "policy/protocol.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "base/did_you_mean.h"
#include "base/units.h"
#include "base/util.h"

/* Not /etc/protocols: a policy means the same on every host. */
static const struct protocol {
	const char *name;
	__u8 number;
	bool has_ports;
} known[] = {
	{ "tcp", IPPROTO_TCP, true },
	{ "udp", IPPROTO_UDP, true },
	{ "sctp", IPPROTO_SCTP, true },
	{ "dccp", IPPROTO_DCCP, true },
	{ "udplite", IPPROTO_UDPLITE, true },
	{ "icmp", IPPROTO_ICMP },
	{ "icmpv6", IPPROTO_ICMPV6 },
	{ "igmp", IPPROTO_IGMP },
	{ "ipip", IPPROTO_IPIP },
	{ "gre", IPPROTO_GRE },
	{ "esp", IPPROTO_ESP },
	{ "ospf", 89 },
	{ "vrrp", 112 },
};

static const struct protocol *find(__u8 number)
{
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (known[i].number == number)
			return &known[i];
	return NULL;
}

const char *protocol_name(__u8 protocol)
{
	const struct protocol *entry = find(protocol);

	return entry ? entry->name : NULL;
}

bool protocol_has_ports(__u8 protocol)
{
	const struct protocol *entry = find(protocol);

	return entry && entry->has_ports;
}

int protocols_parse(const char *text, __u64 protocols[4], struct error *err)
{
	struct words names = WORDS_OF(known, ARRAY_SIZE(known));
	int index = words_find(names, text);
	__u64 number;

	if (isdigit((unsigned char)*text)) {
		if (!digits_parse(text, PROTOCOL_COUNT - 1, &number))
			return error_set(err, -EINVAL,
					 "\"%.64s\" is not a protocol number from 0 to 255", text);
		protocols_add(protocols, number);
		return 0;
	}
	if (index < 0)
		return error_set(err, -EINVAL, "unknown protocol \"%.64s\"; %s", text,
				 nearest_hint(names, text).text);
	protocols_add(protocols, known[index].number);
	if (known[index].number == IPPROTO_ICMP)
		protocols_add(protocols, IPPROTO_ICMPV6);
	return 0;
}

struct quantity protocol_format(__u8 protocol)
{
	struct quantity out;

	if (protocol_name(protocol))
		snprintf(out.text, sizeof(out.text), "%s", protocol_name(protocol));
	else
		snprintf(out.text, sizeof(out.text), "%u", protocol);
	return out;
}
