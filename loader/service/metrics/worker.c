/* The worker's half: it takes the scrapes, and asks the daemon once for all that are waiting. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "service/http/http.h"
#include "service/metrics/metrics.h"
#include "service/worker.h"

#define MAX_CONNECTIONS 128
#define DEADLINE_MS 5000

struct scrapes {
	struct event_base *loop;
	struct http_server *server;
	bool asked;
};

static void on_request(void *context, struct http_request *request)
{
	struct scrapes *scrapes = context;

	if (!http_path_is(request, "/metrics"))
		http_respond(request, &(struct http_response){ .status = 404 });
	else if (strcmp(request->method, "GET") != 0 && strcmp(request->method, "HEAD") != 0)
		http_respond(request, &(struct http_response){ .status = 405,
							       .headers = "Allow: GET, HEAD\r\n" });
	else if (!scrapes->asked)
		scrapes->asked = !message_send(WORKER_CHANNEL, "", 1, -1);
}

static void respond_to_all(struct http_server *server, int file)
{
	off_t size = lseek(file, 0, SEEK_END);
	void *text = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
	struct http_response response = { .status = 503 };
	struct http_request *request;

	if (text != MAP_FAILED)
		response = (struct http_response){ .status = 200,
						   .type = "text/plain; version=0.0.4",
						   .body = text,
						   .size = size };
	while ((request = http_waiting(server, HTTP_ANY)))
		http_respond(request, &response);
	if (text != MAP_FAILED)
		munmap(text, size);
}

static void on_answer(evutil_socket_t channel, short what, void *context)
{
	struct scrapes *scrapes = context;
	char byte;
	int file;
	ssize_t size = message_receive(channel, &byte, sizeof(byte), &file);

	if (size > 0) {
		scrapes->asked = false;
		respond_to_all(scrapes->server, file);
	} else if (size != -EINTR) {
		event_base_loopbreak(scrapes->loop);
	}
	close_fd(&file);
}

int metrics_work(const struct policy *policy, struct event_base *loop, struct error *err)
{
	struct scrapes scrapes = { .loop = loop };
	struct event *answers =
		must(event_new(loop, WORKER_CHANNEL, EV_READ | EV_PERSIST, on_answer, &scrapes));

	scrapes.server = http_start(loop, &(struct http_plan){ .listener = WORKER_FIRST_FD,
							       .max_connections = MAX_CONNECTIONS,
							       .deadline_ms = DEADLINE_MS,
							       .on_request = on_request,
							       .context = &scrapes });
	event_add(answers, NULL);
	event_base_dispatch(loop);
	event_free(answers);
	http_stop(scrapes.server);
	return 0;
}
