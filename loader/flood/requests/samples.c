#include "flood/requests/samples.h"

#include <math.h>

#include "base/util.h"
#include "maps/flood/signature.h"

/* A sample's chance goes by its time, within these bounds. */
#define LEAST_SIZE_MS 20
#define MOST_SIZE_MS 500
#define UNKNOWN_SIZE_MS 100
/* Beyond this, a time is a download's or a long poll's, or a wait in a queue. */
#define MOST_COUNTED_MS 10000
#define GUESSED_PAGE_MS 50
#define MOST_WEIGHT 1e15
#define NGINX_CLIENT_LEFT 499
#define ROOM(traffic) ((traffic)->keep + (traffic)->keep / 2)

bool is_static_file(struct slice path)
{
	static const char *const endings[] = { ".css",	".js",	  ".mjs",  ".map",  ".png", ".jpg",
					       ".jpeg", ".gif",	  ".webp", ".avif", ".svg", ".ico",
					       ".woff", ".woff2", ".ttf",  ".txt",  ".mp4" };
	const char *dot = memrchr(path.text, '.', path.length);

	for (size_t i = 0; dot && i < ARRAY_SIZE(endings); i++)
		if (slice_is((struct slice){ dot, path.text + path.length - dot }, endings[i]))
			return true;
	return false;
}

double counted_ms(float ms, struct slice path)
{
	if (ms >= 0)
		return MIN(ms, MOST_COUNTED_MS);
	return is_static_file(path) ? 0 : GUESSED_PAGE_MS;
}

struct seen_request seen_in_log(const struct access *access)
{
	unsigned int status = access->status;
	struct seen_request seen = { &access->client, &access->text,
				     (double)access->time_ns / NS_PER_S,
				     (float)access->duration_ms };

	/* The time of a request that was turned away or given up says nothing of its cost. */
	seen.has_failed = status == 429 || status == NGINX_CLIENT_LEFT || status >= 502;
	if (seen.has_failed)
		seen.ms = UNKNOWN_MS;
	/* A WebSocket is logged with its whole life. */
	if (status == 101 && seen.ms > 0)
		seen.ms = 0;
	return seen;
}

struct request_traffic request_traffic_new(size_t keep, __u32 seed)
{
	struct request_traffic traffic = { keep, .random = { 1, seed, seed >> 16 } };

	traffic.items = must(calloc(ROOM(&traffic), sizeof(*traffic.items)));
	return traffic;
}

void request_traffic_clear(struct request_traffic *traffic)
{
	traffic->count = 0;
	traffic->threshold = traffic->duration_s = 0;
}

static double size_of(float ms)
{
	if (ms < 0)
		return UNKNOWN_SIZE_MS;
	return MIN(LEAST_SIZE_MS + ms, MOST_SIZE_MS);
}

static int descending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a < b) - (a > b);
}

static void keep_the_highest(struct request_traffic *traffic)
{
	double *priorities = must(calloc(traffic->count, sizeof(*priorities)));

	for (size_t i = 0; i < traffic->count; i++)
		priorities[i] = traffic->items[i].priority;
	qsort(priorities, traffic->count, sizeof(*priorities), descending);
	traffic->threshold = priorities[traffic->keep];
	free(priorities);
	for (size_t i = traffic->count; i-- > 0;)
		if (traffic->items[i].priority <= traffic->threshold)
			traffic->items[i] = traffic->items[--traffic->count];
}

/* Where to write a sample that is taken, and its priority; or NULL. */
static struct request_sample *draw(struct request_traffic *traffic, double weight, float ms,
				   double *priority)
{
	if (traffic->count == ROOM(traffic))
		keep_the_highest(traffic);
	*priority = weight * size_of(ms) / (1 - erand48(traffic->random));
	return *priority > traffic->threshold ? &traffic->items[traffic->count++] : NULL;
}

static void copy_text(char *out, size_t size, struct slice text)
{
	text.length = MIN(text.length, size - 1);
	out[text_fold(text, out).length] = '\0';
}

/* Half of a parameter would pass for another. */
static void copy_query(struct request_sample *sample, struct slice query)
{
	char *last;

	copy_text(sample->query, sizeof(sample->query), query);
	last = strrchr(sample->query, '&');
	if (query.length >= sizeof(sample->query) && last && !strchr(last, '='))
		*last = '\0';
}

static void copy_headers(struct request_sample *sample, const struct headers *headers)
{
	char *out = sample->headers, *end = out + sizeof(sample->headers);
	size_t i = 0;

	for (; i < MIN(headers->count, SAMPLE_HEADERS); i++) {
		const struct request_header *header = &headers->items[i];

		if (header->name.length + sizeof("! ") > (size_t)(end - out))
			break;
		if (!header->value.text)
			*out++ = '!';
		out += text_fold(header->name, out).length;
		*out++ = ' ';
	}
	*out = '\0';
	sample->shows_all_headers = !headers->is_partial && i == headers->count;
}

void request_traffic_offer(struct request_traffic *traffic, const struct seen_request *request)
{
	const struct request_text *text = request->text;
	struct request_sample *sample;
	struct prefix client;
	double priority;

	sample = draw(traffic, 1, request->ms, &priority);
	if (!sample)
		return;
	client = prefix_as_client(*request->client);
	sample->source = client.ipv6 ? client.address.high : IPV4_FIELD | client.address.high >> 32;
	sample->at_s = request->at_s;
	sample->weight = 1;
	sample->priority = priority;
	sample->ms = request->ms;
	sample->has_failed = request->has_failed;
	copy_text(sample->method, sizeof(sample->method), text->method);
	copy_text(sample->host, sizeof(sample->host), text->host);
	copy_text(sample->path, sizeof(sample->path), text->path);
	copy_text(sample->agent, sizeof(sample->agent), text->agent);
	copy_query(sample, text->query);
	copy_headers(sample, &text->headers);
}

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

void request_traffic_add(struct request_traffic *traffic, const struct request_sample *sample)
{
	struct request_sample *copy;
	double priority;

	if (!(sample->weight > 0 && sample->weight < MOST_WEIGHT) || !isfinite(sample->ms) ||
	    !isfinite(sample->at_s))
		return;
	copy = draw(traffic, sample->weight, sample->ms, &priority);
	if (!copy)
		return;
	*copy = *sample;
	copy->priority = priority;
	TERMINATE(copy->method);
	TERMINATE(copy->host);
	TERMINATE(copy->path);
	TERMINATE(copy->query);
	TERMINATE(copy->agent);
	TERMINATE(copy->headers);
}

void request_traffic_settle(struct request_traffic *traffic)
{
	if (traffic->count > traffic->keep)
		keep_the_highest(traffic);
	for (struct request_sample *it = traffic->items; it < traffic->items + traffic->count; it++)
		it->weight = fmax(it->weight, traffic->threshold / size_of(it->ms));
}

void request_traffic_merge(struct request_traffic *traffic, struct request_traffic *more)
{
	request_traffic_settle(more);
	for (size_t i = 0; i < more->count; i++)
		request_traffic_add(traffic, &more->items[i]);
	traffic->duration_s += more->duration_s;
}

void request_traffic_halve(struct request_traffic *traffic)
{
	for (struct request_sample *it = traffic->items; it < traffic->items + traffic->count;
	     it++) {
		it->weight /= 2;
		it->priority /= 2;
	}
	traffic->threshold /= 2;
	traffic->duration_s /= 2;
}

void request_sample_text(const struct request_sample *sample, struct request_text *text,
			 struct request_header headers[SAMPLE_HEADERS])
{
	struct slice names = slice_of(sample->headers), name;

	*text = (struct request_text){
		.path = slice_of(sample->path),
		.host = slice_of(sample->host),
		.method = slice_of(sample->method),
		.agent = slice_of(sample->agent),
		.cookies = slice_of(""),
		.query = slice_of(sample->query),
		.headers = { headers, .is_partial = !sample->shows_all_headers },
	};
	while (text->headers.count < SAMPLE_HEADERS && slice_next(&names, ' ', &name)) {
		struct request_header *header = &headers[text->headers.count++];

		*header = (struct request_header){ name, slice_of("") };
		if (*name.text == '!')
			*header = (struct request_header){ { name.text + 1, name.length - 1 } };
	}
}
