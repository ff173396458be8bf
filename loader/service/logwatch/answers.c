#include "service/logwatch/answers.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <zlib.h>

#include "base/util.h"

#define SEND_DELAY_US 50000

struct answers {
	const struct watch_section *watch;
	__u32 stamp;
	int channel;
	struct event *sending;
	size_t count;
	struct answer waiting[ANSWERS_AT_ONCE];
};

int answers_channel(enum answers_end end, struct error *err)
{
	static int ends[2] = { -1, -1 };
	int fd = -1;

	if (ends[0] >= 0 ||
	    !socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
		fd = fcntl(ends[end], F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? error_system(err, -errno, "cannot make a channel for answers") : fd;
}

static __u32 checksum_of(struct slice text)
{
	return crc32_z(0, (const Bytef *)text.text, text.length);
}

__u32 logged_path(struct slice path)
{
	return checksum_of(path);
}

void logged_answers_send(struct logged_answers *logged, int channel)
{
	if (logged->count)
		send(channel, logged->items, logged->count * sizeof(*logged->items), MSG_NOSIGNAL);
	logged->count = 0;
}

void logged_answers_add(struct logged_answers *logged, int channel, const struct access *access)
{
	logged->items[logged->count++] =
		(struct logged_answer){ access->client, logged_path(access->text.path),
					access->duration_ms, access->status };
	if (logged->count == ANSWERS_AT_ONCE)
		logged_answers_send(logged, channel);
}

__u32 answers_stamp(const struct policy *policy)
{
	char *text = policy_key_text(policy, "watch/rules");
	__u32 stamp = checksum_of((struct slice){ text, strlen(text) });

	free(text);
	return stamp;
}

static void send_waiting(evutil_socket_t fd, short what, void *context)
{
	struct answers *answers = context;

	if (answers->count)
		send(answers->channel, answers->waiting, answers->count * sizeof(struct answer),
		     MSG_NOSIGNAL);
	answers->count = 0;
}

struct answers *answers_start(const struct policy *policy, struct event_base *loop, int channel)
{
	struct answers *answers = must(calloc(1, sizeof(*answers)));

	answers->watch = &policy->watch;
	answers->stamp = answers_stamp(policy);
	answers->channel = channel;
	answers->sending = must(evtimer_new(loop, send_waiting, answers));
	return answers;
}

void answer_begin(const struct answers *answers, const struct prefix *client, struct slice path,
		  struct request_text text, struct answer *answer)
{
	*answer = (struct answer){ .client = *client,
				   .rules_stamp = answers->stamp,
				   .agent = checksum_of(text.agent),
				   .duration_ms = -1,
				   .path_length = MIN(path.length, HITS_TEXT_BYTES) };
	memcpy(answer->path, path.text, answer->path_length);
	text.path = path;
	for (int i = 0; i < answers->watch->rule_count; i++)
		if (request_fits(&answers->watch->rules[i].match.request, &text))
			answer->rules |= 1U << i;
}

void answers_add(struct answers *answers, const struct answer *answer)
{
	if (!answers->count)
		evtimer_add(answers->sending, &(struct timeval){ .tv_usec = SEND_DELAY_US });
	answers->waiting[answers->count++] = *answer;
	if (answers->count == ANSWERS_AT_ONCE)
		send_waiting(-1, 0, answers);
}
