#include "commands/replay/traffic_args.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/util.h"

#define DEFAULT_PORT 80
#define BAR_WIDTH 30
#define BAR_REFRESH_NS (100 * NS_PER_MS)
/* Arrivals between looks at the clock. */
#define BAR_STRIDE 4096
#define ERASE_LINE "\r\033[K"

int input_top(const struct args *args, size_t *top)
{
	__u64 value = *top;

	if (args->top && !digits_parse(args->top, MAX_TOP, &value))
		return misusef("--top: \"%.64s\" is not a number from 0 to %d", args->top, MAX_TOP);
	*top = value;
	return EXIT_SUCCESS;
}

int input_port(const struct args *args, __u16 *port)
{
	__u64 value = *port;

	if (args->port && (!digits_parse(args->port, 65535, &value) || !value))
		return misusef("--port: \"%.64s\" is not a port from 1 to 65535", args->port);
	*port = value;
	return EXIT_SUCCESS;
}

int input_check_privilege(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];

	if (syscall(SYS_capget, &header, held) ||
	    held[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN) ||
	    held[CAP_TO_INDEX(CAP_BPF)].effective & CAP_TO_MASK(CAP_BPF))
		return EXIT_SUCCESS;
	notice("this needs root, to run the BPF program in the kernel; it touches no interface");
	return EXIT_FAILURE;
}

/* Free *@prefixes whatever it returns. */
static int read_prefixes(const char *text, struct prefix **prefixes, int *count, struct error *err)
{
	char *copy = must(strdup(text)), *rest = copy;
	int ret = 0;

	while (!ret && rest) {
		*prefixes = array_grow(*prefixes, *count, sizeof(**prefixes));
		rest += strspn(rest, " ");
		ret = prefix_parse(strsep(&rest, ","), &(*prefixes)[(*count)++], err);
	}
	free(copy);
	return ret ? error_wrap(err, ret, "--to") : 0;
}

int input_feed_with(const struct args *args, struct feed_options options, struct feed **feed)
{
	int status;
	struct log_parser *parser;
	struct prefix *to = NULL;
	struct error err;

	*feed = NULL;
	options.log_format = options.policy ? options.policy->watch.format : "";
	if (args->log_format)
		options.log_format = args->log_format;
	options.port = DEFAULT_PORT;
	status = input_port(args, &options.port);
	if (!status && args->to && read_prefixes(args->to, &to, &options.to_count, &err))
		status = misuse(&err);
	if (log_parser_new(options.log_format, &parser, &err))
		status = status ?: misusef("--log-format: %s", err.text);
	free(parser);
	options.to = to;
	/* Lines that are taken as they are read meet no program. */
	if (!status && !options.take_request)
		status = input_check_privilege();
	if (!status && feed_open_files(args->operands, args->operand_count, &options, feed, &err))
		status = fail(&err);
	free(to);
	return status;
}

int input_feed(const struct args *args, const struct policy *policy, struct feed **feed)
{
	return input_feed_with(args, (struct feed_options){ .policy = policy }, feed);
}

static void draw_bar(const struct feed *feed, __u64 count)
{
	double done = MIN(feed->progress, 1);
	char bar[BAR_WIDTH + 1] = {};

	fputs(ERASE_LINE, stderr);
	if (done >= 0) {
		memset(bar, '#', (size_t)(done * BAR_WIDTH));
		fprintf(stderr, "[%-*s] %3.0f%%  ", BAR_WIDTH, bar, 100 * done);
	}
	fprintf(stderr, "%llu %s", count, feed->of_requests ? "requests" : "packets");
}

int input_drain(struct feed *feed, arrival_handler *handle, void *context, struct error *err)
{
	bool terminal = isatty(STDERR_FILENO);
	__u64 count = 0, drawn_ns = 0;
	struct arrival arrival = {};
	int ret;

	while ((ret = feed->next(feed, &arrival, err)) > 0) {
		ret = handle(context, &arrival, err);
		if (ret)
			break;
		if (terminal && ++count % BAR_STRIDE == 0 &&
		    time_ns(CLOCK_MONOTONIC) - drawn_ns >= BAR_REFRESH_NS) {
			draw_bar(feed, count);
			drawn_ns = time_ns(CLOCK_MONOTONIC);
		}
	}
	if (drawn_ns)
		fputs(ERASE_LINE, stderr);
	return ret;
}

void input_print_notes(const struct feed *feed)
{
	for (size_t i = 0; i < feed->note_count; i++)
		notice("%s", feed->notes[i]);
}

json_t *input_notes_json(const struct feed *feed)
{
	json_t *notes = json_array();

	for (size_t i = 0; i < feed->note_count; i++)
		json_array_append_new(notes, json_of_text(feed->notes[i]));
	return notes;
}
