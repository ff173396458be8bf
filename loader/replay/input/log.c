#include <errno.h>
#include <string.h>

#include "accesslog/access_log.h"
#include "base/util.h"
#include "replay/input/input.h"

/* Only this much of a line is looked at. Servers refuse a request line of over 8 kB. */
#define LINE_BYTES 65536
/* A file is given up if this much of it holds no readable line. */
#define PATIENCE_BYTES (1 << 20)
#define MAX_REQUESTS (1U << 31)

struct request {
	struct address client;
	__u32 time_s;
	__u32 order : 31; /* qsort() need not be stable */
	__u32 ipv6 : 1;
};
ASSERT_SIZE(struct request, 24);

struct log {
	struct feed feed;
	struct request *requests;
	size_t count, next;
	size_t second_start, second_count; /* the requests of the current second */
	__u16 port;
	__u8 frame[REQUEST_FRAME_BYTES];
};

struct lines {
	__u64 count, readable, unreadable, first_unreadable;
};

static int compare_requests(const void *left, const void *right)
{
	const struct request *a = left, *b = right;

	if (a->time_s != b->time_s)
		return a->time_s < b->time_s ? -1 : 1;
	return (a->order > b->order) - (a->order < b->order);
}

/* How far into its second the next request falls. */
static __u64 spread_ns(struct log *log)
{
	const struct request *request = &log->requests[log->next];

	if (log->next == log->second_start + log->second_count) {
		log->second_start = log->next;
		log->second_count = 1;
		while (log->next + log->second_count < log->count &&
		       request[log->second_count].time_s == request->time_s)
			log->second_count++;
	}
	return (log->next - log->second_start) * NS_PER_S / log->second_count;
}

static int log_next(struct feed *feed, struct arrival *arrival, struct error *err)
{
	struct log *log = (struct log *)feed;
	const struct request *request;
	struct prefix client;

	if (log->next == log->count)
		return 0;
	if (!log->next)
		qsort(log->requests, log->count, sizeof(*request), compare_requests);
	request = &log->requests[log->next];
	client = prefix_of(request->client, request->ipv6, request->ipv6 ? 128 : 32);
	arrival->at_ns = request->time_s * NS_PER_S + spread_ns(log);
	arrival->frame = log->frame;
	arrival->length = feed_request_frame(log->frame, &client, log->port);
	feed->progress = (double)++log->next / log->count;
	return 1;
}

static void log_close(struct feed *feed)
{
	free(((struct log *)feed)->requests);
}

struct feed *log_feed(__u16 port)
{
	struct log *log = must(calloc(1, sizeof(*log)));

	log->feed = (struct feed){ .next = log_next, .close = log_close, .of_requests = true };
	log->port = port;
	feed_note(&log->feed,
		  "each line of a log counts as one packet, connection and request to port %u",
		  port);
	return &log->feed;
}

static void add_line(struct log *log, const char *line, struct lines *lines)
{
	struct access access;

	lines->count++;
	if (!access_log_parse(line, strlen(line), &access)) {
		bool blank = *line && !line[strspn(line, " \t\r\n")];

		if (!blank && !lines->unreadable++)
			lines->first_unreadable = lines->count;
		return;
	}
	log->requests = array_grow(log->requests, log->count, sizeof(*log->requests));
	log->requests[log->count] = (struct request){ access.client.address, access.time_s,
						      log->count, access.client.ipv6 };
	log->count++;
	lines->readable++;
}

static int read_lines(struct log *log, struct input *input, struct lines *lines)
{
	char line[LINE_BYTES];
	bool starts_line = true;

	while (lines->readable || input->offset < PATIENCE_BYTES) {
		/* strlen() cannot tell whether the buffer was filled: a line may hold a NUL. */
		line[sizeof(line) - 2] = '\n';
		if (!fgets(line, sizeof(line), input->file))
			return ferror(input->file) ? -errno : 0;
		if (log->count == MAX_REQUESTS)
			return -EFBIG;
		if (starts_line)
			add_line(log, line, lines);
		starts_line = line[sizeof(line) - 2] == '\n' || !line[sizeof(line) - 2];
	}
	return 0;
}

int log_add(struct feed *feed, struct input *input, struct error *err)
{
	struct lines lines = {};
	int ret = read_lines((struct log *)feed, input, &lines);

	if (ret)
		return error_system(err, ret, "cannot read %s", input->name);
	if (!lines.readable)
		return error_set(err, -EINVAL,
				 "%s is neither a capture (pcap, pcapng) nor an access log "
				 "(common or combined format, with the client's address first)",
				 input->name);
	if (lines.unreadable)
		feed_note(feed, "%s: skipped %llu unreadable line%s line %llu", input->name,
			  lines.unreadable, lines.unreadable == 1 ? ":" : "s; the first is",
			  lines.first_unreadable);
	return 0;
}
