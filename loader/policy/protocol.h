/* Sets of IP protocols, and their names. */
#pragma once

#include <netinet/in.h>

#include "base/units.h"

#define PROTOCOL_COUNT 256

static inline bool protocols_have(const __u64 protocols[4], __u8 protocol)
{
	return protocols[protocol / 64] >> protocol % 64 & 1;
}

static inline void protocols_add(__u64 protocols[4], __u8 protocol)
{
	protocols[protocol / 64] |= 1ULL << protocol % 64;
}

static inline bool protocols_empty(const __u64 protocols[4])
{
	return !(protocols[0] | protocols[1] | protocols[2] | protocols[3]);
}

/* Adds a protocol by name or number. "icmp" is that of both families. */
int protocols_parse(const char *text, __u64 protocols[4], struct error *err);

/* NULL if it has none. */
const char *protocol_name(__u8 protocol);

/* Its name, or else its number. */
struct quantity protocol_format(__u8 protocol);

bool protocol_has_ports(__u8 protocol);
