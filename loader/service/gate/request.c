#include "service/gate/request.h"

#include "policy/request_match.h"
#include "service/responder/client_address.h"

static struct slice folded(struct slice text, char **room)
{
	struct slice copy = text_fold(text, *room);

	*room += copy.length;
	return copy;
}

/* HTTP/2 lets a client send each cookie as a header of its own. */
static struct slice joined_cookies(const struct headers *headers, char *room)
{
	char *end = room;

	for_each_named(it, headers, "Cookie") {
		if (end > room)
			*end++ = ';';
		end = mempcpy(end, it->value.text, it->value.length);
	}
	return (struct slice){ room, end - room };
}

static bool is_plain(struct slice uri, struct slice path)
{
	const char *query = memchr(uri.text, '?', uri.length);

	if (query)
		uri.length = query - uri.text;
	return uri.length == path.length && !memcmp(uri.text, path.text, path.length) &&
	       !memchr(uri.text, ';', uri.length) && !memchr(uri.text, '\\', uri.length);
}

void gate_request_complete(struct gate_request *request)
{
	struct slice uri = request->uri.length ? request->uri : slice_of("/");
	char *room = mempcpy(request->room, uri.text, uri.length);
	const struct headers *headers = &request->headers;
	struct request_text *text = &request->text;

	*room++ = '\0';
	request->is_named = request->client.length && request->uri.length;
	if (!request->client.length)
		request->client = prefix_of((struct address){}, false, 32);
	request->path = target_path(request->room);
	request->path_is_plain = is_plain(request->uri, request->path);
	text->path = folded(request->path, &room);
	text->host = host_without_port(
		folded(request->host.length ? request->host : request->authority, &room));
	text->method = folded(request->method, &room);
	text->agent = folded(headers_value(headers, "User-Agent"), &room);
	text->cookies = joined_cookies(headers, room);
	text->query = target_query(uri);
	text->headers = *headers;
	request->navigation = navigation_read(headers, request->authority, request->method);
}

/* Once the web server has taken the client's address from its proxies, the list starts with it. */
bool gate_request_is_relayed(const struct gate_request *request)
{
	struct slice first = headers_value(&request->headers, "X-Forwarded-For");
	const char *comma = memchr(first.text, ',', first.length);
	struct prefix origin;

	if (comma)
		first.length = comma - first.text;
	return first.length && forwarded_item_parse(first, &origin) &&
	       host_compare(&origin, &request->client) != 0;
}
