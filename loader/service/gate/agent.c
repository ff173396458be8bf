/*
 * A connection that speaks SPOP. All the frames of one read are answered in one write, and nothing
 * more is read until that has left, so a peer that does not read holds little memory.
 */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/util.h"
#include "service/gate/worker.h"

/* Small enough that one busy peer does not keep the others waiting. */
#define TURN_BYTES 65536

struct agent {
	struct spoe_session session;
	int fd;
	struct event *reading, *writing;
	size_t in_size, out_size, out_sent;
	/* Last, so that the pages of these that are never needed are never touched. */
	uint8_t out[TURN_BYTES + SPOE_MAX_REPLY_BYTES];
	uint8_t in[SPOP_LENGTH_BYTES + SPOP_MAX_FRAME_BYTES];
};

static void agent_end(struct agent *agent)
{
	spoe_end(&agent->session);
	event_free(agent->reading);
	event_free(agent->writing);
	close(agent->fd);
	free(agent);
}

/* Returns whether it stopped for want of room, and so may have left whole frames. */
static bool answer_frames(struct agent *agent)
{
	struct spop_reader in = { agent->in, agent->in + agent->in_size };
	const uint8_t *read_before = NULL, *written_before = NULL;
	uint8_t *end = agent->out;

	while (!agent->session.is_over && end < agent->out + TURN_BYTES &&
	       (in.at != read_before || end != written_before)) {
		read_before = in.at;
		written_before = end;
		end = spoe_reply(&agent->session, &in, end);
	}
	agent->session.is_over |= in.failed;
	agent->in_size = in.end - in.at;
	memmove(agent->in, in.at, agent->in_size);
	agent->out_size = end - agent->out;
	agent->out_sent = 0;
	return agent->out_size >= TURN_BYTES;
}

/* Returns false if the connection has ended. */
static bool send_answers(struct agent *agent)
{
	ssize_t size = 0;

	if (agent->out_sent < agent->out_size)
		size = send(agent->fd, agent->out + agent->out_sent,
			    agent->out_size - agent->out_sent, MSG_NOSIGNAL);
	if (size < 0)
		return errno == EAGAIN || errno == EINTR;
	agent->out_sent += size;
	return agent->out_sent < agent->out_size || !agent->session.is_over;
}

/* @has_more: the input may hold more frames, which are answered in the next turn. */
static void carry_on(struct agent *agent, bool has_more)
{
	if (!send_answers(agent)) {
		agent_end(agent);
	} else if (has_more || agent->out_sent < agent->out_size) {
		event_del(agent->reading);
		event_add(agent->writing, NULL);
	} else if (!event_pending(agent->reading, EV_READ, NULL)) {
		event_add(agent->reading, NULL);
	}
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
	struct agent *agent = context;

	carry_on(agent, agent->out_sent < agent->out_size || answer_frames(agent));
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	struct agent *agent = context;
	ssize_t size = recv(fd, agent->in + agent->in_size,
			    MIN(sizeof(agent->in) - agent->in_size, TURN_BYTES), 0);

	if (size > 0) {
		agent->in_size += size;
		carry_on(agent, answer_frames(agent));
	} else if (!size || (errno != EAGAIN && errno != EINTR)) {
		agent_end(agent);
	}
}

void agent_start(void *context, int fd)
{
	struct agent *agent = must(malloc(sizeof(*agent)));
	struct gate_worker *worker = context;

	memset(agent, 0, offsetof(struct agent, out));
	agent->fd = fd;
	agent->reading =
		must(event_new(worker->loop, fd, EV_READ | EV_PERSIST, on_readable, agent));
	agent->writing = must(event_new(worker->loop, fd, EV_WRITE, on_writable, agent));
	spoe_begin(&agent->session, worker, agent->writing);
	/* A Unix socket has no use for either. */
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	event_add(agent->reading, NULL);
}
