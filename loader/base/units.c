#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

#define MS_PER_S 1000ULL
#define MS_PER_MINUTE (60 * MS_PER_S)
#define MS_PER_HOUR (60 * MS_PER_MINUTE)
#define MS_PER_DAY (24 * MS_PER_HOUR)
#define MAX_DURATION_MS (3653 * MS_PER_DAY)

/* Numbers are read exactly. Both terms start within 64 bits, and no unit adds more than 40. */
struct fraction {
	unsigned __int128 over;
	unsigned __int128 under;
};

struct unit {
	const char *name;
	__u64 size;
};

/* Largest first, which is the order in which the formatters try them. */
static const struct unit scales[] = {
	{ "Ti", 1ULL << 40 }, { "T", 1000000000000 }, { "Gi", 1 << 30 },
	{ "G", 1000000000 },  { "Mi", 1 << 20 },      { "M", 1000000 },
	{ "Ki", 1 << 10 },    { "k", 1000 },	      { "", 1 },
};

static const struct time_unit {
	__u64 ms;
	const char *names[5]; /* in a duration, in a rate, then other spellings */
} time_units[] = {
	{ MS_PER_DAY, { "d", "day", "days" } },
	{ MS_PER_HOUR, { "h", "hour", "hours", "hr" } },
	{ MS_PER_MINUTE, { "m", "min", "minute", "minutes" } },
	{ MS_PER_S, { "s", "s", "sec", "second", "seconds" } },
	{ 1, { "ms", "ms" } },
};

static const char *skip_spaces(const char *text)
{
	return text + strspn(text, " ");
}

/* Moves past @word, in any letter case, if the text starts with it. */
static bool take(const char **text, const char *word)
{
	if (strncasecmp(*text, word, strlen(word)) != 0)
		return false;
	*text += strlen(word);
	return true;
}

static void reduce(struct fraction *number)
{
	unsigned __int128 a = number->over, b = number->under;

	while (b) {
		unsigned __int128 rest = a % b;

		a = b;
		b = rest;
	}
	number->over /= a;
	number->under /= a;
}

static int take_number(const char **text, struct fraction *number)
{
	const char *c = *text;
	bool decimals = false;

	*number = (struct fraction){ 0, 1 };
	if (!isdigit((unsigned char)*c))
		return -EINVAL;
	for (;; c++) {
		if (*c == '.' && !decimals && isdigit((unsigned char)c[1])) {
			decimals = true;
			continue;
		}
		if (!isdigit((unsigned char)*c))
			break;
		number->over = number->over * 10 + (*c - '0');
		number->under *= decimals ? 10 : 1;
		if (number->over > UINT64_MAX || number->under > UINT64_MAX)
			return -ERANGE;
	}
	*text = skip_spaces(c);
	return 0;
}

/*
 * Stops before the "ps" of "Mbps". A lone "b" means bits to some and bytes to others, and a lone
 * "m" may mean minutes, so neither is taken.
 */
static int take_amount(const char **text, struct fraction *amount, bool *is_size)
{
	const struct unit *scale = scales;
	int ret = take_number(text, amount);
	bool minutes;

	if (ret)
		return ret;
	minutes = **text == 'm';
	while (!take(text, scale->name))
		scale++;
	amount->over *= scale->size;

	*is_size = true;
	if (take(text, "bits") || take(text, "bit") || (!strcmp(*text, "bps") && take(text, "b")))
		amount->under *= 8;
	else if (!take(text, "bytes") && !take(text, "byte") && !(**text == 'B' && take(text, "B")))
		*is_size = false;
	if (minutes && !*is_size)
		return -EINVAL;
	reduce(amount);
	return amount->over > UINT64_MAX ? -ERANGE : 0;
}

/* Its length in milliseconds, or 0 if the letters at @text are not a unit of time. */
static __u64 take_time_unit(const char **text)
{
	size_t len = 0;

	while (isalpha((unsigned char)(*text)[len]))
		len++;
	for (size_t i = 0; i < ARRAY_SIZE(time_units); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(time_units[i].names); j++) {
			const char *name = time_units[i].names[j];

			if (name && strlen(name) == len && take(text, name))
				return time_units[i].ms;
		}
	}
	return 0;
}

bool digits_parse(const char *text, __u64 max, __u64 *value)
{
	struct fraction number;

	if (text[strspn(text, "0123456789")] || take_number(&text, &number) || number.over > max)
		return false;
	*value = number.over;
	return true;
}

int amount_parse(const char *text, __u64 *amount, bool *is_size, struct error *err)
{
	const char *rest = text;
	struct fraction number;
	int ret = take_amount(&rest, &number, is_size);

	if (ret == -ERANGE)
		return error_set(err, ret, "\"%.64s\" is too large", text);
	if (ret || *rest)
		return error_set(err, -EINVAL,
				 "\"%.64s\" is not an amount such as 200, 15k or 64kB", text);
	if (number.under != 1)
		return error_set(err, -EINVAL, "\"%.64s\" is not a whole number%s", text,
				 *is_size ? " of bytes" : "");
	*amount = number.over;
	return 0;
}

/* The largest scale that divides @amount. */
static const struct unit *scale_of(__u64 amount)
{
	const struct unit *scale = scales;

	while (scale->size > 1 && (!amount || amount % scale->size))
		scale++;
	return scale;
}

struct quantity amount_format(__u64 amount, bool is_size)
{
	const struct unit *scale = scale_of(amount);
	struct quantity out;

	if (is_size)
		snprintf(out.text, sizeof(out.text), "%llu%sB", amount / scale->size, scale->name);
	else
		snprintf(out.text, sizeof(out.text), "%llu", amount);
	return out;
}

/* Gives -EDOM for a part of a millisecond. */
static int read_duration(const char *text, __u64 *ms)
{
	unsigned __int128 total = 0;

	do {
		struct fraction part;
		int ret = take_number(&text, &part);
		__u64 unit_ms;

		if (ret)
			return ret;
		unit_ms = take_time_unit(&text);
		if (!unit_ms)
			return -EINVAL;
		if (part.over * unit_ms % part.under)
			return -EDOM;
		total += part.over * unit_ms / part.under;
		if (total > MAX_DURATION_MS)
			return -ERANGE;
		text = skip_spaces(text);
	} while (*text);
	if (!total)
		return -EDOM;
	*ms = total;
	return 0;
}

int duration_parse(const char *text, __u64 *ms, struct error *err)
{
	int ret = read_duration(text, ms);

	if (ret == -ERANGE)
		return error_set(err, ret, "\"%.64s\" is longer than ten years", text);
	if (ret == -EDOM)
		return error_set(err, -ERANGE,
				 "\"%.64s\" must be above zero, in whole milliseconds", text);
	if (ret)
		return error_set(err, ret, "\"%.64s\" is not a duration such as 30s, 10m or 1h30m",
				 text);
	return 0;
}

struct quantity duration_format(__u64 ms)
{
	struct quantity out = { "0s" };
	size_t len = 0;

	for (const struct time_unit *unit = time_units; ms; unit++) {
		if (ms >= unit->ms)
			len += snprintf(out.text + len, sizeof(out.text) - len, "%llu%s",
					ms / unit->ms, unit->names[0]);
		ms %= unit->ms;
	}
	return out;
}

/* What follows the amount of a rate: "/s", "/10s", or the "ps" of "Mbps". */
static int read_period(const char *text, bool is_size, __u64 *ms)
{
	if (is_size && !strcmp(text, "ps"))
		text = "/s";
	text = skip_spaces(text);
	if (*text != '/')
		return -EINVAL;
	text = skip_spaces(text + 1);
	if (isdigit((unsigned char)*text))
		return read_duration(text, ms);
	*ms = take_time_unit(&text);
	return *ms && !*text ? 0 : -EINVAL;
}

static int read_rate(const char *text, bool whole, struct rate *rate, bool *is_size,
		     struct error *err)
{
	const char *rest = text;
	struct fraction amount;
	__u64 period_ms = 0;
	int ret = take_amount(&rest, &amount, is_size);

	if (ret == -ERANGE)
		return error_set(err, ret, "\"%.64s\" is too large", text);
	if (!ret)
		ret = read_period(rest, *is_size, &period_ms);
	if (ret == -EINVAL)
		return error_set(err, ret,
				 "\"%.64s\" is not a rate such as 100/s, 30/min, 5/10s or 10Mbit/s",
				 text);
	if (ret == -EDOM)
		return error_set(
			err, -ERANGE,
			"the period of \"%.64s\" must be above zero, in whole milliseconds", text);
	if (ret || period_ms > UINT32_MAX)
		return error_set(err, -ERANGE, "the period of \"%.64s\" is too long", text);
	if (whole && amount.under != 1)
		return error_set(err, -EINVAL,
				 "a window needs a whole count, which \"%.64s\" is not", text);
	if (period_ms * amount.under > UINT32_MAX)
		return error_set(err, -ERANGE, "\"%.64s\" has too many decimals", text);
	*rate = (struct rate){ amount.over, period_ms * amount.under };
	return 0;
}

int rate_parse(const char *text, struct rate *rate, bool *is_size, struct error *err)
{
	return read_rate(text, false, rate, is_size, err);
}

int rate_parse_whole(const char *text, struct rate *rate, bool *is_size, struct error *err)
{
	return read_rate(text, true, rate, is_size, err);
}

/* In bits where that gives the smaller number: 10Mbit, not 1250kB. */
static struct quantity bandwidth_format(__u64 bytes)
{
	const struct unit *scale = scale_of(bytes * 8);
	struct quantity out;

	if (bytes > UINT64_MAX / 8 || bytes * 8 / scale->size >= bytes / scale_of(bytes)->size ||
	    scale->size % 1000)
		return amount_format(bytes, true);
	snprintf(out.text, sizeof(out.text), "%llu%sbit", bytes * 8 / scale->size, scale->name);
	return out;
}

struct quantity rate_format(struct rate rate, bool is_size)
{
	struct quantity amount =
		is_size ? bandwidth_format(rate.amount) : amount_format(rate.amount, false);
	struct quantity duration = duration_format(rate.period_ms), out;
	const char *period = duration.text;

	for (size_t i = 0; i < ARRAY_SIZE(time_units); i++)
		if (rate.period_ms == time_units[i].ms)
			period = time_units[i].names[1];
	snprintf(out.text, sizeof(out.text), "%.32s/%.32s", amount.text, period);
	return out;
}

int rate_convert(struct rate rate, __u32 period_ms, __u64 *amount)
{
	unsigned __int128 product = (unsigned __int128)rate.amount * period_ms;

	if (!rate.period_ms || product % rate.period_ms || product / rate.period_ms > UINT64_MAX)
		return -ERANGE;
	*amount = product / rate.period_ms;
	return 0;
}

static bool take_port(const char **text, __u16 *port)
{
	struct fraction number;

	*text = skip_spaces(*text);
	if (take_number(text, &number) || number.under != 1 || number.over > UINT16_MAX)
		return false;
	*port = number.over;
	return true;
}

int port_range_parse(const char *text, struct port_range *range, struct error *err)
{
	struct port_range ports = {};
	const char *rest = text;
	bool valid = take_port(&rest, &ports.first);

	ports.last = ports.first;
	if (valid && take(&rest, "-"))
		valid = take_port(&rest, &ports.last);
	if (!valid || *rest)
		return error_set(
			err, -EINVAL,
			"\"%.64s\" is not a port up to 65535, or a range such as 8000-8100", text);
	if (ports.first > ports.last)
		return error_set(err, -EINVAL, "the range \"%.64s\" ends before it starts", text);
	*range = ports;
	return 0;
}

struct quantity port_range_format(struct port_range range)
{
	struct quantity out;

	if (range.first == range.last)
		snprintf(out.text, sizeof(out.text), "%u", range.first);
	else
		snprintf(out.text, sizeof(out.text), "%u-%u", range.first, range.last);
	return out;
}
