/* The sources most refused, in fixed memory however many there are. */
#pragma once

#include "base/address.h"

struct source_result {
	struct prefix source; /* an IPv4 address or an IPv6 /64 */
	__u64 passed;
	__u64 refused;
};

struct ranking;

struct ranking *ranking_new(void);
void ranking_free(struct ranking *ranking);

void ranking_count(struct ranking *ranking, const struct prefix *source, bool refused);

/* False once a source has been forgotten. If it came back, its counts are too low. */
bool ranking_is_exact(const struct ranking *ranking);

/* Gives up to @most of the sources that were refused, worst first. Nothing may be counted after. */
size_t ranking_finish(struct ranking *ranking, size_t most, struct source_result *results);
