/* From the headers that a web server sends to the question for the program. */
#include <ctype.h>
#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "accesslog/access_text.h"
#include "service/gate/internal.h"
#include "service/responder/client_address.h"

/* No two of the values that are copied are the same header's, so all fit in the room. */
static struct slice folded(const struct http_request *asked, const char *name, char **room)
{
	struct slice value = { *room };

	for (const char *c = http_header(asked, name) ?: ""; *c; c++)
		(*room)[value.length++] = (char)tolower((unsigned char)*c);
	*room += value.length;
	return value;
}

/* Once the web server has taken the client's address from its proxies, the list starts with it too.
 */
static bool is_relayed(const char *forwarded)
{
	const char *last = strrchr(forwarded, ',') ?: forwarded;
	size_t length = strcspn(forwarded, ", ");

	last += strspn(last, ", \t");
	return length && (length != strlen(last) || memcmp(forwarded, last, length) != 0);
}

void gate_request_read(const struct http_request *asked, struct gate_request *request)
{
	const char *uri = http_header(asked, "X-Forwarded-Uri"),
		   *forwarded = forwarded_value(asked);
	const char *cookies = http_header(asked, "Cookie") ?: "";
	char *room = stpcpy(request->room, uri ?: "/") + 1;
	struct request_text *text = &request->text;

	request->asked = asked;
	request->client = prefix_of((struct address){}, false, 32);
	request->is_named = forwarded_parse(forwarded, &request->client) && uri;
	request->is_relayed = is_relayed(forwarded);
	text->path = target_path(request->room);
	request->path_is_plain = uri && text->path.length == strcspn(uri, "?") &&
				 strcspn(uri, ";\\") >= text->path.length &&
				 !memcmp(uri, text->path.text, text->path.length);
	text->host = host_without_port(folded(asked, "X-Forwarded-Host", &room));
	text->method = folded(asked, "X-Forwarded-Method", &room);
	text->agent = folded(asked, "User-Agent", &room);
	text->cookies = (struct slice){ cookies, strlen(cookies) };
}

/* With no key, so that every node of a cluster names the bucket alike. */
static __u64 alias_of(const char *value)
{
	__u64 digest[crypto_generichash_BYTES_MIN / sizeof(__u64)];

	crypto_generichash((__u8 *)digest, sizeof(digest), (const __u8 *)value, strlen(value), NULL,
			   0);
	return gate_alias(digest[0]);
}

/* Browsers send the first only over HTTPS. */
static bool is_navigation(const struct http_request *asked)
{
	const char *mode = http_header(asked, "Sec-Fetch-Mode");

	return mode ? !strcmp(mode, "navigate") : !!http_header(asked, "Upgrade-Insecure-Requests");
}

int gate_question_make(const struct policy *policy, const struct gate_request *request,
		       const __u64 *pass, struct gate_question *question)
{
	bool exempt =
		request->path_is_plain && paths_hold(&policy->gate.exempt, request->text.path);
	bool excused = false;

	*question = (struct gate_question){
		.source = request->client.address,
		.ipv6 = request->client.ipv6,
		.opens_page = is_navigation(request->asked),
		.spared = !request->client.address.high || host_is_loopback(&request->client),
	};
	for (int i = 0; i < policy->limit_count; i++) {
		const struct limit *limit = &policy->limits[i];
		__u16 classes = limit_classes_that_fit(limit, &request->text);
		const char *value = classes && limit->header[0]
					    ? http_header(request->asked, limit->header)
					    : NULL;

		/* The server may heed either, so a second could hide the first from its limit. */
		if (value && http_next_header(value, limit->header))
			return -EINVAL;
		if (value && *value)
			question->aliases[i] = alias_of(value);
		if (limit->per_pass && pass)
			question->aliases[i] = gate_alias(*pass);
		if (limit->action == ACTION_CHALLENGE && (exempt || pass))
			excused |= classes && !exempt;
		else
			question->classes[i] = classes;
	}
	for (int i = 0; i < policy->limit_count; i++)
		if (policy->limits[i].per_pass && !excused)
			question->classes[i] = 0;
	return excused;
}
