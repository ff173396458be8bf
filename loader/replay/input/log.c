#include <errno.h>
#include <search.h>
#include <string.h>

#include "base/util.h"
#include "policy/lists/lists.h"
#include "replay/input/input.h"
#include "requests/rule_engine.h"

/* A file is given up if this much of it holds no readable line: at its start, and later. */
#define PATIENCE_BYTES (1 << 20)
#define LATER_PATIENCE_BYTES (256 << 20)
#define PATIENCE_LINES 1000000
#define DIAGNOSED_LINES 100
#define MAX_REQUESTS 100000000

struct logged_request {
	struct address client;
	__u64 time_ns;
	const struct request_fit *fit;
	__u32 order; /* qsort() need not be stable */
	bool ipv6;
};
ASSERT_SIZE(struct logged_request, 40);

struct log {
	struct feed feed;
	struct feed_options options;
	struct logged_request *requests;
	size_t count, next;
	size_t second_start, second_count; /* the requests of the current second */
	void *fits;			   /* a tree of the few that differ */
	struct ranges allowed;
	bool has_allowed;
	__u8 frame[REQUEST_FRAME_BYTES];
	char line[LOG_MAX_LINE + 2];
	char folded[LOG_MAX_LINE + 2]; /* its path in lower case */
};

struct lines {
	struct log_parser *parser;
	__u64 count, readable, unreadable, first_unreadable, last_readable;
	__u64 patient_until; /* an offset */
	__u32 diagnosis;
	__u64 relayed;
	struct prefix relay; /* the latest peer that named another client in vain */
};

static int compare_requests(const void *left, const void *right)
{
	const struct logged_request *a = left, *b = right;

	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	return (a->order > b->order) - (a->order < b->order);
}

/* How far into its second the next request falls. */
static __u64 spread_ns(struct log *log)
{
	const struct logged_request *request = &log->requests[log->next];

	if (log->next == log->second_start + log->second_count) {
		log->second_start = log->next;
		log->second_count = 1;
		while (log->next + log->second_count < log->count &&
		       request[log->second_count].time_ns == request->time_ns)
			log->second_count++;
	}
	return (log->next - log->second_start) * NS_PER_S / log->second_count;
}

static int log_next(struct feed *feed, struct arrival *arrival, struct error *err)
{
	struct log *log = (struct log *)feed;
	const struct logged_request *request;
	struct prefix client;

	if (log->next == log->count)
		return 0;
	if (!log->next)
		qsort(log->requests, log->count, sizeof(*request), compare_requests);
	request = &log->requests[log->next];
	client = prefix_of(request->client, request->ipv6, request->ipv6 ? 128 : 32);
	arrival->at_ns = request->time_ns + (feed->has_fractions ? 0 : spread_ns(log));
	arrival->fit = request->fit;
	arrival->frame = log->frame;
	arrival->length = feed_request_frame(log->frame, &client, log->options.port);
	feed->progress = (double)++log->next / log->count;
	return 1;
}

static void log_close(struct feed *feed)
{
	free(((struct log *)feed)->requests);
	free(((struct log *)feed)->allowed.items);
	tdestroy(((struct log *)feed)->fits, free);
}

struct feed *log_feed(const struct feed_options *options)
{
	struct log *log = must(calloc(1, sizeof(*log)));

	log->feed = (struct feed){ .next = log_next, .close = log_close, .of_requests = true };
	log->options = *options;
	if (!options->take_request)
		feed_note(&log->feed,
			  "each line of a log counts as one packet, connection and request to port "
			  "%u",
			  options->port);
	return &log->feed;
}

static int compare_fits(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct request_fit));
}

static void note_unknown_header(struct log *log, const char *name,
				const struct request_match *match, const struct access *access)
{
	struct slice header = request_match_unknown_header(match, &access->text.headers);

	if (header.length)
		feed_note(&log->feed, "%s goes by the header %.*s, and skips lines that lack it",
			  name, (int)header.length, header.text);
}

/* For the first line only: the rest have the same format. */
static void note_unknown_headers(struct log *log, const struct access *access)
{
	const struct policy *policy = log->options.policy;

	for (const struct limit *it = policy->limits; it < policy->limits + policy->limit_count;
	     it++)
		for (int i = 0; i < it->nr_classes; i++)
			note_unknown_header(log, it->name, &it->classes[i].match.request, access);
	for (int i = 0; i < policy->watch.rule_count; i++)
		note_unknown_header(log, policy->watch.rules[i].name,
				    &policy->watch.rules[i].match.request, access);
}

/* The text is matched as it is read, so that none of it has to be kept. */
static const struct request_fit *fit_of(struct log *log, struct access *access)
{
	const struct policy *policy = log->options.policy;
	struct request_text text = access->text;
	struct request_fit fit = {}, **known;

	if (!policy)
		return NULL;
	if (!log->count)
		note_unknown_headers(log, access);
	text.path = text_fold(text.path, log->folded);
	for (int i = 0; i < policy->limit_count; i++) {
		const struct limit *limit = &policy->limits[i];

		if (!limit->per_pass && !(limit->action == ACTION_CHALLENGE &&
					  paths_hold(&policy->gate.exempt, access->text.path)))
			fit.classes[i] = limit_classes_that_fit(limit, &text);
	}
	fit.rules[false] = rules_that_fit(&policy->watch, access);
	access->status = policy->gate.listener.status;
	fit.rules[true] = rules_that_fit(&policy->watch, access);
	known = tfind(&fit, &log->fits, compare_fits)
			?: must(tsearch(memcpy(must(malloc(sizeof(fit))), &fit, sizeof(fit)),
					&log->fits, compare_fits));
	return *known;
}

/* Most logs name no proxy, so the lists are read only once one does. */
static bool is_allowed(void *context, const struct prefix *peer)
{
	struct log *log = context;
	const struct policy *policy = log->options.policy;
	struct range range = prefix_range(peer);

	if (!log->has_allowed && policy && policy->allow) {
		struct error ignored; /* loading the policy reports it */
		struct lists lists;

		if (!lists_load(policy, &lists, &ignored))
			lists_ranges_of(&lists, policy->allow, &log->allowed);
		lists_free(&lists);
	}
	log->has_allowed = true;
	return ranges_contain(&log->allowed, &range);
}

static bool add_line(struct log *log, struct lines *lines)
{
	size_t length = strlen(log->line);
	struct access access;
	enum log_line read =
		length ? log_parse(lines->parser, log->line, length, &access) : LINE_UNREADABLE;

	lines->count++;
	if (read == LINE_UNREADABLE && !lines->unreadable++)
		lines->first_unreadable = lines->count;
	/* A title, or a server's word at its start, says nothing of the format. */
	if (read == LINE_UNREADABLE && length && lines->unreadable <= DIAGNOSED_LINES)
		lines->diagnosis = MIN(lines->diagnosis, log_diagnose_latest(lines->parser));
	if (read != LINE_READ)
		return false;
	lines->readable++;
	lines->last_readable = lines->count;
	if (access.relays) {
		lines->relayed++;
		lines->relay = access.client;
	}
	if (!access.client.length || host_is_loopback(&access.client)) {
		feed_note(&log->feed, "requests from loopback or a Unix socket are never limited, "
				      "and are left out; behind a proxy, log the real client");
		return true;
	}
	log->feed.logged |= access.logged;
	if (log->options.take_request) {
		log->options.take_request(log->options.context, &access);
		return true;
	}
	log->feed.has_fractions |= access.time_ns % NS_PER_S != 0;
	log->requests = array_grow(log->requests, log->count, sizeof(*log->requests));
	log->requests[log->count] =
		(struct logged_request){ access.client.address, access.time_ns,
					 fit_of(log, &access), log->count, access.client.ipv6 };
	log->count++;
	return true;
}

static int read_lines(struct log *log, struct input *input, struct lines *lines, struct error *err)
{
	char *last = &log->line[sizeof(log->line) - 2];
	bool starts_line = true;

	while (input->offset < lines->patient_until &&
	       lines->count < lines->last_readable + PATIENCE_LINES) {
		/* strlen() cannot tell whether the buffer was filled: a line may hold a NUL. */
		*last = '\n';
		if (!fgets(log->line, sizeof(log->line), input->file))
			return ferror(input->file) ? input_error(input, -errno, err) : 0;
		if (MAX(log->count, lines->readable) == MAX_REQUESTS)
			return error_set(err, -EFBIG, "%s: more than %d requests; give fewer",
					 input->name, MAX_REQUESTS);
		if (starts_line && add_line(log, lines))
			lines->patient_until = input->offset + LATER_PATIENCE_BYTES;
		starts_line = *last == '\n' || !*last;
	}
	return lines->readable
		       ? error_set(err, -EFBIG,
				   "%s: no request in the %d lines or %d MiB after line %llu",
				   input->name, PATIENCE_LINES, LATER_PATIENCE_BYTES >> 20,
				   lines->last_readable)
		       : 0;
}

int log_add(struct feed *feed, struct input *input, struct error *err)
{
	struct log *log = (struct log *)feed;
	struct lines lines = { .patient_until = PATIENCE_BYTES, .diagnosis = log_diagnose("", 0) };
	int ret = log_parser_new(log->options.log_format, &lines.parser, err);

	log_parser_believe(lines.parser, is_allowed, log);
	if (!ret)
		ret = read_lines(log, input, &lines, err);
	free(lines.parser);
	if (ret)
		return ret;
	if (!lines.readable)
		return error_set(
			err, -EINVAL,
			"%s is neither a capture (pcap, pcapng) nor an access log that fits "
			"--log-format %.40s; %s",
			input->name,
			*log->options.log_format ? log->options.log_format : "combined",
			log_advice(lines.diagnosis).text);
	if (lines.relayed)
		feed_note(feed,
			  "%s: %llu of %llu requests name another client, and are charged to the "
			  "peer that sent them, such as %s; "
			  "if that is your proxy, list it in an allowed group of the policy, and "
			  "replay charges each client instead",
			  input->name, lines.relayed, lines.readable,
			  prefix_format(&lines.relay).text);
	if (lines.unreadable)
		feed_note(feed, "%s: skipped %llu unreadable line%s line %llu%s%s", input->name,
			  lines.unreadable, lines.unreadable == 1 ? ":" : "s; the first is",
			  lines.first_unreadable, lines.unreadable > lines.readable ? "; " : "",
			  lines.unreadable > lines.readable ? log_advice(lines.diagnosis).text
							    : "");
	return 0;
}
