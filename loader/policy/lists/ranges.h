/* Sets of addresses. */
#pragma once

#include "base/address.h"

typedef unsigned __int128 u128;

static inline u128 address_number(struct address address)
{
	return (u128)address.high << 64 | address.low;
}

static inline struct address number_address(u128 number)
{
	return (struct address){ number >> 64, number };
}

struct ranges {
	struct range *items; /* free it */
	size_t count;
};

bool range_covers(const struct range *outer, const struct range *inner);

void ranges_add(struct ranges *ranges, const struct range *range);

/* Puts them in order, without repeats. */
void ranges_sort(struct ranges *ranges);

/* Sorts them and joins those that touch, which the questions below rely on. */
void ranges_merge(struct ranges *ranges);
bool ranges_contain(const struct ranges *ranges, const struct range *range);
bool ranges_overlap(const struct ranges *ranges, const struct range *range);

/* Takes the widest prefix off the front of @range. Returns whether anything is left. */
bool range_take_prefix(struct range *range, struct prefix *prefix);
