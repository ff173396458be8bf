/* Quantities as people write them. Every formatter's output parses back to the same value. */
#pragma once

#include "base/error.h"
#include "maps/layout.h"

struct rate {
	__u64 amount;
	__u32 period_ms;
};

/* Returned by value, so that a formatter can be an argument: printf("%s", rate_format(r).text). */
struct quantity {
	char text[96]; /* room for a range of IPv6 addresses */
};

/* 200, 15k, 1.5M; or a size, which sets *is_size and gives bytes: 64kB, 1MiB, 10Mbit. */
int amount_parse(const char *text, __u64 *amount, bool *is_size, struct error *err);
struct quantity amount_format(__u64 amount, bool is_size);

/* Decimal digits and nothing else. False if @text is not that, or is above @max. */
bool digits_parse(const char *text, __u64 max, __u64 *value);

/* 100/s, 30/min, 5/10s, 1/hour, 15k/s, 10Mbit/s, 10Mbps. A fraction lengthens the period. */
int rate_parse(const char *text, struct rate *rate, bool *is_size, struct error *err);
struct quantity rate_format(struct rate rate, bool is_size);

/* For windows, whose period means something: refuses a fraction instead of lengthening it. */
int rate_parse_whole(const char *text, struct rate *rate, bool *is_size, struct error *err);

/* The same rate over another period, or -ERANGE if that is not a whole amount. */
int rate_convert(struct rate rate, __u32 period_ms, __u64 *amount);

/* 250ms, 30s, 10m, 1h30m, 7d: above zero, in whole milliseconds, and at most ten years. */
int duration_parse(const char *text, __u64 *ms, struct error *err);
struct quantity duration_format(__u64 ms);

/* 443 or 8000-8100. */
int port_range_parse(const char *text, struct port_range *range, struct error *err);
struct quantity port_range_format(struct port_range range);
