/*
 * Runs laps for bench_policies.py, in the network namespace of its caller's choice. A line asks
 * for one, and is answered with its nanoseconds a packet:
 *
 *   NETNS IFINDEX PROGRAM SOURCES THREADS PACKETS RANDOM FRAME FRAME FRAME FRAME
 *
 * PROGRAM is "empty", "textbook" or a program's ID. The last five are in hexadecimal.
 */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "tests/bench/race.h"

static const char *next_word(char **line)
{
	const char *word = strsep(line, " \n");

	if (!word)
		errx(EXIT_FAILURE, "a line is cut short");
	return word;
}

static __u32 next_number(char **line)
{
	return strtoul(next_word(line), NULL, 10);
}

/* Returns its length. */
static __u32 next_frame(char **line, __u8 *frame)
{
	const char *hex = next_word(line);
	size_t size;

	if (sodium_hex2bin(frame, ETH_FRAME_LEN, hex, strlen(hex), NULL, &size, NULL))
		errx(EXIT_FAILURE, "not a frame: %s", hex);
	return size;
}

static void netns_enter(const char *path)
{
	int netns = open(path, O_RDONLY | O_CLOEXEC);

	if (netns < 0 || setns(netns, CLONE_NEWNET))
		err(EXIT_FAILURE, "%s", path);
	close(netns);
}

/* Close it. */
static int program_open(struct rivals_bpf *rivals, const char *name)
{
	struct bpf_program *rival = bpf_object__find_program_by_name(rivals->obj, name);
	int program;

	if (rival)
		program = dup(bpf_program__fd(rival));
	else
		program = bpf_prog_get_fd_by_id(strtoul(name, NULL, 10));
	if (program < 0)
		err(EXIT_FAILURE, "program %s", name);
	return program;
}

static double lap_as_asked(struct rivals_bpf *rivals, char *line)
{
	struct course course = {};
	__u32 packets;
	int program;
	double ns;

	netns_enter(next_word(&line));
	course.ifindex = next_number(&line);
	program = program_open(rivals, next_word(&line));
	course.sources = next_number(&line);
	course.threads = (int)next_number(&line);
	packets = next_number(&line);
	next_frame(&line, course.random);
	for (int kind = 0; kind < FRAME_KINDS; kind++)
		course.frame_bytes = next_frame(&line, course.frames[kind]);
	if (course.threads < 1 || course.threads > MAX_THREADS)
		errx(EXIT_FAILURE, "a lap has 1 to %d threads", MAX_THREADS);

	ns = lap(rivals, &course, program, packets);
	close(program);
	return ns;
}

int main(void)
{
	struct rivals_bpf *rivals = rivals_load();
	char *line = NULL;
	size_t room;

	setlinebuf(stdout);
	while (getline(&line, &room, stdin) > 0)
		printf("%f\n", lap_as_asked(rivals, line));
	free(line);
	rivals_bpf__destroy(rivals);
	return 0;
}
