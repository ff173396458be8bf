/* Which way captured packets went. XDP meets only those that arrive, but tcpdump saves both. */
#pragma once

#include "replay/input/feed.h"

#define SURVEY_HOSTS 16

enum direction {
	DIRECTION_UNKNOWN,
	DIRECTION_IN,
	DIRECTION_OUT
};

struct ends {
	struct prefix source;
	struct prefix destination;
	bool to_server; /* a guess: the destination has the lower port */
};

/* The busiest addresses of one family, in fixed memory. */
struct survey {
	__u64 packets;
	struct candidate {
		struct prefix address;
		__u64 weight;
		__u64 sent, received, served;
		bool local; /* the capture itself says so */
	} hosts[SURVEY_HOSTS];
};

/* Looks through VLAN tags and PPPoE. False if the frame holds no IP header. */
bool direction_ends(const struct arrival *arrival, struct ends *ends);

void direction_count(struct survey *survey, const struct ends *ends, enum direction direction);

/* The host that the capture was probably taken on, if it holds both its directions; or NULL. */
const struct prefix *direction_host(const struct survey *survey);
