/* pcapng, which libpcap reads but cannot write, for the sake of its comments. */
#include <errno.h>
#include <fcntl.h>
#include <net/ethernet.h>
#include <netinet/in.h>
#include <pcap/dlt.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>

#include "base/util.h"
#include "commands/common/with_instance.h"
#include "kernel/flood/samples.h"
#include "kernel/state/counters.h"

#define SECTION_BLOCK 0x0a0d0d0a
#define INTERFACE_BLOCK 1
#define PACKET_BLOCK 6
#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define OPTION_COMMENT 1

struct recording {
	const struct generation *gen;
	const char *path;
	FILE *file;
	__u64 start_ns, count;
};

static volatile int stopping;

static void stop(int signal)
{
	stopping = true;
}

/* Version 1.0, of unstated length; then Ethernet, in microseconds. */
static bool write_header(FILE *file)
{
	const struct {
		__u32 type, size, magic;
		__u16 version[2];
		__u32 length[2], size_again;
		__u32 interface_type, interface_size;
		__u16 link[2];
		__u32 snap_length, interface_size_again;
	} header = { SECTION_BLOCK,
		     28,
		     BYTE_ORDER_MAGIC,
		     { 1 },
		     { ~0U, ~0U },
		     28,
		     INTERFACE_BLOCK,
		     20,
		     { DLT_EN10MB },
		     CAPTURED_BYTES,
		     20 };

	return fwrite(&header, sizeof(header), 1, file) && !fflush(file);
}

/* libpcap reads no file of two link types, so a tunnel's packet is given an Ethernet header. */
static struct captured as_ethernet(const struct captured *packet)
{
	struct ether_header header = { .ether_type = htons(ETH_P_IP) };
	struct captured frame = *packet;

	if (!packet->raw_ip)
		return frame;
	if (packet->frame[0] >> 4 == 6)
		header.ether_type = htons(ETH_P_IPV6);
	memcpy(mempcpy(frame.frame, &header, sizeof(header)), packet->frame,
	       sizeof(frame.frame) - sizeof(header));
	frame.length += sizeof(header);
	return frame;
}

static int write_packet(void *context, void *record, size_t record_size)
{
	struct recording *recording = context;
	const struct captured frame = as_ethernet(record), *it = &frame;
	const char *limit = limit_name(recording->gen, it->limit);
	__u64 at_us = (it->at_ns + time_ns(CLOCK_REALTIME) - time_ns(CLOCK_MONOTONIC)) / 1000;
	__u32 saved = MIN(it->length, CAPTURED_BYTES), words = 7 + howmany(saved, 4);
	__u32 block[(CAPTURED_BYTES + 256) / 4] = { PACKET_BLOCK, 0,	 0,	    at_us >> 32,
						    at_us,	  saved, it->length };
	__u16 option[2] = { OPTION_COMMENT };

	/* An earlier capture may have left some. */
	if (it->at_ns < recording->start_ns)
		return 0;
	memcpy(&block[7], it->frame, saved);
	option[1] = snprintf((char *)&block[words + 1], 128, "%s: %s%s%s",
			     reason_refuses(it->reason) ? "refused" : "passed",
			     reason_name(it->reason), limit ? " by " : "", limit ?: "");
	memcpy(&block[words], option, sizeof(option));
	/* An empty option ends them, and the block's size ends it. */
	words += 1 + howmany(option[1], 4) + 2;
	block[1] = block[words - 1] = 4 * words;
	recording->count++;
	return fwrite(block, 4, words, recording->file) == words && !fflush(recording->file)
		       ? 0
		       : -errno;
}

/* The file is made only once the tap is ours, and only its owner may read what it holds. */
static int begin(void *context, struct error *err)
{
	struct recording *recording = context;
	int fd = strcmp(recording->path, "-")
			 ? open(recording->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)
			 : dup(STDOUT_FILENO);

	recording->file = fd < 0 ? NULL : must(fdopen(fd, "w"));
	if (fd < 0 || !write_header(recording->file))
		return error_system(err, -errno, "cannot write %s", recording->path);
	notice("capturing up to %d packets a second; Ctrl-C ends it", CAPTURES_PER_S);
	return 0;
}

static int find_limit(const struct generation *gen, const char *name, struct error *err)
{
	for (int i = 0; i < FIRST_LIVE_LIMIT + MAX_LIVE_LIMITS; i++)
		if (!strcmp(limit_name(gen, i) ?: "\n", name))
			return i;
	return policy_find_limit(gen->policy, name, err);
}

static int capture(const struct args *args, struct instance *inst, struct error *err)
{
	struct recording recording = { inst->gen, args->write, NULL, time_ns(CLOCK_MONOTONIC) };
	int limit = args->limit_name ? find_limit(inst->gen, args->limit_name, err) : NO_LIMIT;
	struct tap tap = { args->only_refused, limit, begin, write_packet, &recording, &stopping };
	int ret = limit < 0 ? limit : tap_run(inst->gen, &tap, err);

	if (recording.file && !fclose(recording.file) && !ret)
		notice("%llu packets captured", recording.count);
	return ret;
}

int capture_command(const struct args *args)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGALRM };
	struct error err;
	__u64 ms = 0;

	if (!args->write || (!strcmp(args->write, "-") && isatty(STDOUT_FILENO)))
		return misusef("give -w FILE, or -w - into a pipe");
	if (args->duration && duration_parse(args->duration, &ms, &err))
		return misusef("--for: %s", err.text);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		signal(endings[i], stop);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = { ms / 1000, ms % 1000 * 1000 } },
		  NULL);
	return with_instance(args, args->operands[0], capture);
}
