/* The worker's half: it takes the scrapes, and asks the daemon once for all that are waiting. */
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "service/http/http.h"
#include "service/metrics/metrics.h"
#include "service/worker.h"

#define MAX_CONNECTIONS 128
#define DEADLINE_MS 5000

struct scrapes {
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

static void on_answer(void *context, const void *bytes, size_t size, int file)
{
	off_t length = lseek(file, 0, SEEK_END);
	void *text = length > 0 ? mmap(NULL, length, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
	struct http_response response = { .status = 503 };
	struct scrapes *scrapes = context;
	struct http_request *request;

	scrapes->asked = false;
	if (text != MAP_FAILED)
		response = (struct http_response){ .status = 200,
						   .type = "text/plain; version=0.0.4",
						   .body = text,
						   .size = length };
	while ((request = http_waiting(scrapes->server, HTTP_ANY)))
		http_respond(request, &response);
	if (text != MAP_FAILED)
		munmap(text, length);
	close_fd(&file);
}

int metrics_work(const struct policy *policy, struct event_base *loop, struct error *err)
{
	struct scrapes scrapes = {};

	scrapes.server = http_start(loop, &(struct http_plan){ .listener = WORKER_FIRST_FD,
							       .max_connections = MAX_CONNECTIONS,
							       .deadline_ms = DEADLINE_MS,
							       .on_request = on_request,
							       .context = &scrapes });
	worker_serve(loop, on_answer, &scrapes);
}
