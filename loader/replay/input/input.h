/* Frames in order of time, from wherever they come. */
#pragma once

#include <stdio.h>

#include "accesslog/access_log.h"

/* Only declared, since libpcap's headers and the kernel's both define struct bpf_insn. */
struct limit;
struct pcap_dumper;
struct policy;

/* What a logged request fits in the policy that the feed was opened with. */
struct request_fit {
	__u16 classes[MAX_LIMITS]; /* of each limit at the gate */
	__u32 rules[2];		   /* of `watch`: as it was answered, and if the gate refuses it */
};

struct arrival {
	__u64 at_ns;	   /* since the epoch; never before the last one's */
	const __u8 *frame; /* Ethernet, at its wire length; good until the next call */
	__u32 length;
	__u32 unsaved; /* so many of its last bytes were not captured, and are zeros */
	bool sent;     /* by the host that --to names, so it does not arrive at all */
	const struct request_fit *fit; /* NULL unless it is a line of a log */
};

struct feed {
	/* Returns 1 for an arrival, 0 at the end, or a negative errno. */
	int (*next)(struct feed *feed, struct arrival *arrival, struct error *err);
	/* Frees what the feed holds, if it holds anything. */
	void (*close)(struct feed *feed);
	double progress; /* from 0 to 1, or negative if the size is unknown */
	/* Each frame stands for a line of a log: one packet, one connection and one request. */
	bool of_requests;
	bool has_fractions; /* of a second, in the log's times */
	__u32 logged;	    /* a bit for each enum log_field that any line had */
	/* Lines for the operator, complete once next() has returned 0. */
	char **notes;
	size_t note_count;
};

struct feed_options {
	__u16 port;		 /* that a log's requests went to */
	const struct prefix *to; /* if given, only captured packets to these prefixes */
	int to_count;
	const char *log_format;
	const struct policy *policy; /* or NULL */
	/* If this is given, it takes each line of a log as that is read, and none is kept. */
	void (*take_request)(void *context, const struct access *access);
	void *context;
};

/* Captures or access logs, merged by time. "-" is stdin. */
int feed_open_files(const char *const *paths, int count, const struct feed_options *options,
		    struct feed **feed, struct error *err);

void feed_note(struct feed *feed, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Frees its notes too. @feed may be NULL. */
void feed_close(struct feed *feed);

#define REQUEST_FRAME_BYTES 128

/* A frame that counts as a packet, a connection and a request. Returns its length. */
__u32 feed_request_frame(__u8 frame[REQUEST_FRAME_BYTES], const struct prefix *source, __u16 port);

enum input_kind {
	INPUT_EMPTY,
	INPUT_CAPTURE,
	INPUT_TEXT
};

/* A file or a pipe, whose kind is told from its first bytes. */
struct input {
	const char *name; /* for messages; borrowed */
	enum input_kind kind;
	FILE *file;   /* from the first byte on; whoever closes it sets it to NULL */
	__u64 size;   /* 0 if unknown */
	__u64 offset; /* once unpacked */

	int fd;
	struct unpacker *unpacker;
	char head[4];
	size_t head_length;
};

/* "-" is stdin. Of packed files it reads gzip. Free *@opened whatever it returns. */
int input_open(const char *path, struct input **opened, struct error *err);
int input_error(const struct input *input, int code, struct error *err);
void input_free(struct input *input);
/* How far the reading has come, of its size. */
__u64 input_position(const struct input *input);

#define SURVEY_HOSTS 16

/* Which way captured packets went. XDP meets only those that arrive, but tcpdump saves both. */
enum direction {
	DIRECTION_UNKNOWN,
	DIRECTION_IN,
	DIRECTION_OUT
};

struct ends {
	struct prefix source;
	struct prefix destination;
	bool to_server; /* a guess: the destination has the lower port */
};

/* The busiest addresses of one family, in fixed memory. */
struct survey {
	__u64 packets;
	struct candidate {
		struct prefix address;
		__u64 weight;
		__u64 sent, received, served;
		bool local; /* the capture itself says so */
	} hosts[SURVEY_HOSTS];
};

/* Returns the type of what any VLAN tags and PPPoE hold, and where that starts. */
__u16 arrival_skip_tags(const struct arrival *arrival, __u32 *offset);

/* Looks through VLAN tags and PPPoE. False if the frame holds no IP header. */
bool direction_ends(const struct arrival *arrival, struct ends *ends);

void direction_count(struct survey *survey, const struct ends *ends, enum direction direction);

/* The host that the capture was probably taken on, if it holds both its directions; or NULL. */
const struct prefix *direction_host(const struct survey *survey);

#define SEGMENT_FLOWS 65536

/* A capture is taken above GRO and TSO, so one of its records can be many packets of the wire. */
struct segmenter {
	struct segment_flow {
		__u32 hash;
		__u16 mss; /* the least that either side's SYN has named */
	} flows[SEGMENT_FLOWS];
	struct arrival whole;
	__u32 ip, tcp, payload, next, end, mss; /* offsets in it, and the size of a segment */
	__u64 records, packets, guessed;	/* merged; what those stand for; with no SYN seen */
	__u64 long_datagrams;
	__u8 frame[1 << 17];
};

/* Whether it is merged. If so, segmenter_next() gives its packets, and then returns false. */
bool segmenter_take(struct segmenter *segmenter, const struct arrival *arrival);
bool segmenter_next(struct segmenter *segmenter, struct arrival *arrival);
void segmenter_note(const struct segmenter *segmenter, struct feed *feed);

/* Access logs as a feed. They are read whole, since their lines can be in any order. */
struct feed *log_feed(const struct feed_options *options);

/* Reads @input to its end. Only before the first arrival is taken. */
int log_add(struct feed *feed, struct input *input, struct error *err);

/* Up to @capacity captures as one feed. They are streamed, so their size costs no memory. */
struct feed *merge_feed(int capacity, const struct feed_options *options);

/* Takes over @input, whatever it returns, and frees it in the end. */
int merge_add(struct feed *feed, struct input *input, struct error *err);

/* Writing arrivals as pcap. A dump may be NULL, for no path, and then nothing is written. */
int dump_open(const char *path, struct pcap_dumper **dump, struct error *err);
void dump_write(struct pcap_dumper *dump, const struct arrival *arrival);
int dump_close(const char *path, struct pcap_dumper *dump, struct error *err);

#define MAX_PATTERN_PACKETS 100000000
#define MAX_PATTERN_SOURCES 10000000

/* Made-up arrivals, shaped to try a limit. */
struct pattern {
	const struct shape *shape;
	double peak_per_ns; /* packets, of all sources together */
	__u64 period_ns;    /* of the limit */
	__u64 start_ns;	    /* the edge of a window */
	__u64 duration_ns;
	__u64 sources;
	__u64 packets;
	__u32 frame_bytes; /* 0 for the least */
	__u16 port;
	bool udp;
};

/* KIND[,rate=R][,duration=T][,sources=N]. The rest follows from @limit, so that it is matched. */
int pattern_parse(const char *text, const struct limit *limit, struct pattern *pattern,
		  struct error *err);

struct feed *pattern_feed(const struct pattern *pattern);
