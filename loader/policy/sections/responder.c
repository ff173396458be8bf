#include <netinet/in.h>
#include <string.h>

#include "policy/sections/sections.h"

#define DEFAULT_STATUS 429
#define DEFAULT_RETRY_AFTER_MS 5000
#define MAX_RETRY_AFTER_MS 86400000
#define DEFAULT_MEMBERSHIP_MS 3600000

bool responder_occupies(const struct responder_section *section, const char *address)
{
	for (int i = 0; i < section->count; i++)
		if (endpoints_collide(address, section->listeners[i].listen))
			return true;
	return false;
}

/* It is counted once all of it has been read. */
static struct listener *current(const struct reader *reader)
{
	return &reader->policy->responder.listeners[reader->policy->responder.count];
}

static int read_join(struct reader *reader, const struct node *node, struct error *err)
{
	int group = group_lookup_own(reader, node, err);

	if (group < 0)
		return group;
	if (reader->policy->deny >> group & 1)
		return node_error(node, err, "\"%s\" is denied: passing would lock a visitor out",
				  node->text);
	memcpy(current(reader)->challenge.join, reader->policy->groups[group].name, NAME_SIZE);
	return 0;
}

static int read_for(struct reader *reader, const struct node *node, struct error *err)
{
	return node_duration(node, &current(reader)->challenge.for_ms, err);
}

static int read_difficulty(struct reader *reader, const struct node *node, struct error *err)
{
	return node_number(node, 1, MAX_DIFFICULTY, &current(reader)->challenge.difficulty, err);
}

static int read_challenge(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "join", read_join, .required = true },
		{ "for", read_for },
		{ "difficulty", read_difficulty },
		{},
	};
	struct listener *listener = current(reader);

	if (listener->page[0])
		return node_error(node->key, err,
				  "a listener has \"page\" or \"challenge\", not both");
	listener->challenge.for_ms = DEFAULT_MEMBERSHIP_MS;
	listener->challenge.difficulty = DEFAULT_DIFFICULTY;
	return node_read_keys(reader, node, keys, err);
}

static int read_listen(struct reader *reader, const struct node *node, struct error *err)
{
	const struct policy *policy = reader->policy;
	int ret = node_endpoint(node, current(reader)->listen, err);

	if (ret)
		return ret;
	if (responder_occupies(&policy->responder, node->text))
		return node_error(node, err, "%s is taken by an earlier listener", node->text);
	if (endpoints_collide(node->text, policy->metrics.listen))
		return node_error(node, err, "%s is taken by \"metrics\"", node->text);
	return 0;
}

static int read_status(struct reader *reader, const struct node *node, struct error *err)
{
	int ret = node_expect(node, NODE_SCALAR, err);

	if (ret)
		return ret;
	if (!strcmp(node->text, "503"))
		current(reader)->status = 503;
	else if (strcmp(node->text, "429") != 0)
		return node_error(node, err, "status must be 429 or 503, not \"%.64s\"",
				  node->text);
	return 0;
}

static int read_page(struct reader *reader, const struct node *node, struct error *err)
{
	return node_path(reader, node, current(reader)->page, err);
}

static int read_retry_after(struct reader *reader, const struct node *node, struct error *err)
{
	__u64 *ms = &current(reader)->retry_after_ms;
	int ret = node_duration(node, ms, err);

	if (!ret && (*ms % 1000 || *ms > MAX_RETRY_AFTER_MS))
		return node_error(node, err, "retry-after must be whole seconds, from 1s to 1d");
	return ret;
}

static int read_proxy(struct reader *reader, const struct node *node, struct error *err)
{
	return node_bool(node, &current(reader)->proxy, err);
}

static int read_listener(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "listen", read_listen, .required = true },
		{ "status", read_status },
		{ "page", read_page },
		{ "retry-after", read_retry_after },
		{ "proxy", read_proxy },
		{ "challenge", read_challenge },
		{},
	};
	struct responder_section *section = &reader->policy->responder;
	int ret;

	if (section->count == MAX_LISTENERS)
		return node_error(node, err, "more than %d listeners", MAX_LISTENERS);
	current(reader)->status = DEFAULT_STATUS;
	current(reader)->retry_after_ms = DEFAULT_RETRY_AFTER_MS;
	ret = node_read_keys(reader, node, keys, err);
	section->count++;
	return ret;
}

int responder_read(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_list(reader, node, read_listener, err);
}

static void write_challenge(struct writer *writer, const struct challenge *challenge)
{
	write_open(writer, "challenge", '{');
	write_string(writer, "join", challenge->join);
	write_plain(writer, "for", duration_format(challenge->for_ms).text);
	if (challenge->difficulty != DEFAULT_DIFFICULTY)
		write_number(writer, "difficulty", challenge->difficulty);
	write_close(writer, '}');
}

static void write_listener(struct writer *writer, const struct listener *listener)
{
	write_block_item(writer);
	write_string(writer, "listen", listener->listen);
	if (listener->status != DEFAULT_STATUS)
		write_number(writer, "status", listener->status);
	if (listener->page[0])
		write_string(writer, "page", listener->page);
	if (listener->retry_after_ms != DEFAULT_RETRY_AFTER_MS)
		write_plain(writer, "retry-after", duration_format(listener->retry_after_ms).text);
	if (listener->proxy)
		write_plain(writer, "proxy", "true");
	if (listener->challenge.join[0])
		write_challenge(writer, &listener->challenge);
	write_block_end(writer);
}

void responder_write(struct writer *writer, const struct policy *policy)
{
	if (!policy->responder.count)
		return;
	write_block(writer, "responder");
	for (int i = 0; i < policy->responder.count; i++)
		write_listener(writer, &policy->responder.listeners[i]);
	write_block_end(writer);
}
