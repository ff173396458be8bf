/*
 * A shape ranges a steady stream. It maps "busy" time, which the packets so far would have taken
 * at the peak rate, to the time on the clock.
 */
#include <errno.h>
#include <math.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <string.h>

#include "base/util.h"
#include "policy/policy.h"
#include "policy/protocol.h"
#include "replay/input/input.h"

#define FIRST_SOURCE 0x0a000001ULL /* 10.0.0.1 */
#define USUAL_PORT 80

/* Parts of the duration, and of the peak rate. */
#define SPIKE_START 0.4
#define SPIKE_LENGTH 0.1
#define SPIKE_CALM 0.05
/* The part of a period that is busy on each side of an edge. */
#define EDGE_SIDE 0.1

struct shape {
	const char *name;
	int overload; /* the default peak, as a multiple of the limit's rate */
	int periods;  /* the default duration */
	double (*busy_ns)(const struct pattern *pattern);
	double (*clock_ns)(const struct pattern *pattern, double busy_ns);
};

static double steady_busy(const struct pattern *pattern)
{
	return pattern->duration_ns;
}

static double steady_clock(const struct pattern *pattern, double busy_ns)
{
	return busy_ns;
}

static double spike_busy(const struct pattern *pattern)
{
	return pattern->duration_ns * (SPIKE_LENGTH + (1 - SPIKE_LENGTH) * SPIKE_CALM);
}

static double spike_clock(const struct pattern *pattern, double busy_ns)
{
	double past_ns = busy_ns - pattern->duration_ns * SPIKE_START * SPIKE_CALM;
	double spike_ns = fmax(0, fmin(past_ns, pattern->duration_ns * SPIKE_LENGTH));

	return spike_ns + (busy_ns - spike_ns) / SPIKE_CALM;
}

/* Every other edge is busy, so that each finds the window before it unused. */
static double edge_busy(const struct pattern *pattern)
{
	__u64 side_ns = pattern->period_ns * EDGE_SIDE;
	__u64 edges =
		(pattern->duration_ns + pattern->period_ns - side_ns) / pattern->period_ns / 2;

	return 2.0 * side_ns * edges;
}

static double edge_clock(const struct pattern *pattern, double busy_ns)
{
	double side_ns = pattern->period_ns * EDGE_SIDE, edge = floor(busy_ns / (2 * side_ns));

	return (2 * edge + 1) * pattern->period_ns + busy_ns - (2 * edge + 1) * side_ns;
}

static double ramp_busy(const struct pattern *pattern)
{
	return pattern->duration_ns / 2.0;
}

static double ramp_clock(const struct pattern *pattern, double busy_ns)
{
	return sqrt(2 * busy_ns * pattern->duration_ns);
}

static const struct shape shapes[] = {
	{ "steady", 2, 5, steady_busy, steady_clock },
	{ "spike", 10, 5, spike_busy, spike_clock },
	{ "edge", 10, 3, edge_busy, edge_clock },
	{ "ramp", 3, 10, ramp_busy, ramp_clock },
};

static double packets_per_ns(struct rate rate, bool is_size)
{
	return (double)rate.amount / (is_size ? DEFAULT_FRAME_BYTES : 1) / rate.period_ms /
	       NS_PER_MS;
}

static int read_option(char *value, struct pattern *pattern, struct error *err)
{
	const char *key = strsep(&value, "=");
	struct rate rate = { .period_ms = 1 };
	bool is_size = false;
	__u64 ms = 0;
	int ret;

	if (value && !strcasecmp(key, "rate")) {
		ret = rate_parse(value, &rate, &is_size, err);
		pattern->peak_per_ns = packets_per_ns(rate, is_size);
		if (is_size)
			pattern->frame_bytes = DEFAULT_FRAME_BYTES;
	} else if (value && !strcasecmp(key, "duration")) {
		ret = duration_parse(value, &ms, err);
		pattern->duration_ns = ms * NS_PER_MS;
	} else if (value && !strcasecmp(key, "sources")) {
		ret = amount_parse(value, &pattern->sources, &is_size, err);
		if (!ret &&
		    (is_size || !pattern->sources || pattern->sources > MAX_PATTERN_SOURCES))
			ret = error_set(err, -ERANGE, "sources must be from 1 to %d",
					MAX_PATTERN_SOURCES);
	} else {
		ret = error_set(err, -EINVAL, "\"%.64s\" is not rate=R, duration=T or sources=N",
				key);
	}
	return ret;
}

static int read_text(char *text, struct pattern *pattern, struct error *err)
{
	const char *kind = strsep(&text, ",");
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++)
		if (!strcasecmp(kind, shapes[i].name))
			pattern->shape = &shapes[i];
	if (!pattern->shape)
		return error_set(err, -EINVAL, "\"%.64s\" is not steady, spike, edge or ramp",
				 kind);
	pattern->duration_ns = pattern->shape->periods * pattern->period_ns;
	while (!ret && text) {
		text += strspn(text, " ");
		ret = read_option(strsep(&text, ","), pattern, err);
	}
	return ret;
}

static void aim(struct pattern *pattern, const struct limit *limit)
{
	const struct match *match = &limit->classes[0].match;
	__u64 protocols[4];

	pattern->udp = match_protocols(match, protocols) && !protocols_have(protocols, IPPROTO_TCP);
	pattern->port = !match->ports.count || ports_contain(&match->ports, USUAL_PORT)
				? USUAL_PORT
				: match->ports.ranges[0].first;
	if (limit->count == COUNT_BYTES)
		pattern->frame_bytes = DEFAULT_FRAME_BYTES;
}

int pattern_parse(const char *text, const struct limit *limit, struct pattern *pattern,
		  struct error *err)
{
	struct rate rate = limit->classes[0].rate;
	char *copy = must(strdup(text));
	bool rate_given;
	double packets;
	int ret;

	*pattern = (struct pattern){ .peak_per_ns = NAN,
				     .period_ns = rate.period_ms * NS_PER_MS,
				     .start_ns = rate.period_ms * NS_PER_MS,
				     .sources = 1 };
	ret = read_text(copy, pattern, err);
	free(copy);
	if (ret)
		return ret;
	aim(pattern, limit);
	rate_given = !isnan(pattern->peak_per_ns);
	if (!rate_given)
		pattern->peak_per_ns = pattern->shape->overload *
				       packets_per_ns(rate, limit->count == COUNT_BYTES);
	if (rate_given || limit->per == PER_SOURCE || limit->per == PER_FLOW)
		pattern->peak_per_ns *= pattern->sources;

	packets = round(pattern->shape->busy_ns(pattern) * pattern->peak_per_ns);
	if (packets > MAX_PATTERN_PACKETS)
		return error_set(err, -ERANGE,
				 "that is %.3g packets, and the most is %d; lower rate=, duration= "
				 "or sources=",
				 packets, MAX_PATTERN_PACKETS);
	if (packets < 1)
		return error_set(err, -ERANGE, "that is no packets; raise rate= or duration=");
	pattern->packets = packets;
	return 0;
}

struct player {
	struct feed feed;
	struct pattern pattern;
	__u64 sent, last_ns;
	__u8 frame[DEFAULT_FRAME_BYTES];
};

/* The ports stay where they are, and the rest of the segment becomes payload. */
static void make_udp(__u8 *frame, __u32 length)
{
	struct udphdr udp;
	__u8 *at = frame + ETH_HLEN + sizeof(struct iphdr);

	frame[ETH_HLEN + offsetof(struct iphdr, protocol)] = IPPROTO_UDP;
	memcpy(&udp, at, sizeof(udp));
	udp.len = htons(frame + length - at);
	memcpy(at, &udp, sizeof(udp));
}

static int player_next(struct feed *feed, struct arrival *arrival, struct error *err)
{
	struct player *player = (struct player *)feed;
	const struct pattern *pattern = &player->pattern;
	struct prefix source = { { (FIRST_SOURCE + player->sent % pattern->sources) << 32 }, 32 };
	/* Half a step keeps packets off the edges, where rounding would pick their window. */
	double busy_ns = (player->sent + 0.5) / pattern->peak_per_ns;
	__u64 clock_ns;
	__u32 length;

	if (player->sent == pattern->packets)
		return 0;
	length = feed_request_frame(player->frame, &source, pattern->port);
	if (pattern->udp)
		make_udp(player->frame, length);
	clock_ns = llround(pattern->shape->clock_ns(pattern, busy_ns));
	player->last_ns = MAX(player->last_ns, pattern->start_ns + clock_ns);
	*arrival =
		(struct arrival){ player->last_ns, player->frame, pattern->frame_bytes ?: length };
	feed->progress = (double)++player->sent / pattern->packets;
	return 1;
}

struct feed *pattern_feed(const struct pattern *pattern)
{
	struct player *player = must(calloc(1, sizeof(*player)));

	player->feed.next = player_next;
	player->pattern = *pattern;
	return &player->feed;
}
