/* What a handler sees. tests/e2e/service/test_metrics.py has the clients that misbehave. */
#include <string.h>

#include "base/util.h"
#include "service/http/http.h"
#include "tests/unit/unit.h"

/* Bound to a name that the kernel picks, and which no network can reach. */
static int named_socket(struct endpoint *name)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	struct sockaddr *address = (struct sockaddr *)&name->address;

	*name = (struct endpoint){ .address.ss_family = AF_UNIX, .length = sizeof(name->address) };
	assert_int_equal(bind(fd, address, sizeof(sa_family_t)), 0);
	assert_int_equal(getsockname(fd, address, (socklen_t *)&name->length), 0);
	return fd;
}

static void note_id(void *context, struct http_request *request)
{
	*(__u64 *)context = request->id;
}

static void a_request_sent_bytewise_can_be_read_and_answered_later(void **state)
{
	static const char text[] = "GET /a?b HTTP/1.1\r\nHostile: no\r\nhOST: \t x y \r\n"
				   "Host: second\r\nEmpty:\r\n\r\nBody: no\r\n";
	struct endpoint local, peer;
	int listener = named_socket(&local), client = named_socket(&peer);
	struct event_base *loop = event_base_new();
	struct http_request *request;
	struct http_server *server;
	char reply[256] = "";
	__u64 id = 0;

	assert_int_equal(listen(listener, 1), 0);
	server = http_start(loop, &(struct http_plan){ listener, 1, 60000, note_id, &id });
	assert_int_equal(connect(client, (struct sockaddr *)&local.address, local.length), 0);
	for (const char *at = text; *at; at++) {
		assert_int_equal(write(client, at, 1), 1);
		event_base_loop(loop, EVLOOP_NONBLOCK);
	}
	assert_null(http_waiting(server, id + 1));
	request = must(http_waiting(server, id));
	assert_string_equal(request->method, "GET");
	assert_string_equal(request->target, "/a?b");
	assert_string_equal(http_header(request, "Host"), "x y");
	assert_string_equal(http_header(request, "Empty"), "");
	assert_null(http_header(request, "Body"));
	assert_memory_equal(&request->peer.address, &peer.address, peer.length);

	http_respond(request, &(struct http_response){ 429, "a/b", "Retry-After: 1\r\n", "hi", 2 });
	assert_null(http_waiting(server, id));
	event_base_loop(loop, EVLOOP_NONBLOCK);
	assert_true(read(client, reply, sizeof(reply) - 1) > 0);
	assert_string_equal(reply, "HTTP/1.1 429 Too Many Requests\r\nContent-Type: a/b\r\n"
				   "Content-Length: 2\r\nConnection: close\r\n"
				   "Retry-After: 1\r\n\r\nhi");
	http_stop(server);
	event_base_free(loop);
	close(client);
	close(listener);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_request_sent_bytewise_can_be_read_and_answered_later),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
