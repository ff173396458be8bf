/* The section `responder`, and the files that replace the built-in pages. */
#include "policy/sections/responder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "policy/keys/keys.h"

#define IN_CHALLENGE(member) MEMBER(struct challenge, member)
#define IN_LISTENER(member) MEMBER(struct listener, member)
#define MAX_RETRY_AFTER_MS 86400000

bool responder_occupies(const struct responder_section *section, const char *address)
{
	for (int i = 0; i < section->count; i++)
		if (endpoints_collide(address, section->listeners[i].listen))
			return true;
	return false;
}

static int read_pass_group(const struct field *field, const struct node *node, struct error *err)
{
	int group = group_lookup_own(field->policy, node, err);

	if (group < 0)
		return group;
	if (field->policy->deny >> group & 1)
		return node_error(node, err, "\"%s\" is denied: passing would lock a visitor out",
				  node->text);
	return key_read_name(field, node, err);
}

static const struct key challenge_keys[] = {
	{ "join", IN_CHALLENGE(group), read_pass_group, key_write_text, .required = true },
	{ "for", IN_CHALLENGE(for_ms), DURATION, .preset = DEFAULT_PASS_MS, .writes_preset = true },
	{ "difficulty", IN_CHALLENGE(difficulty), NUMBER(1, MAX_DIFFICULTY),
	  .preset = DEFAULT_DIFFICULTY },
	{ "page", IN_CHALLENGE(page), PATH },
	{},
};

static int check_no_page(const struct field *field, const struct node *node, struct error *err)
{
	if (node_get(node->parent, "page"))
		return node_error(node->key, err,
				  "a listener has \"page\" or \"challenge\", not both");
	return 0;
}

static int check_listen(const struct field *field, const struct node *node, struct error *err)
{
	if (responder_occupies(&field->policy->responder, node->text))
		return node_error(node, err, "%s is taken by an earlier listener", node->text);
	if (endpoints_collide(node->text, field->policy->metrics.listen))
		return node_error(node, err, "%s is taken by \"metrics\"", node->text);
	return 0;
}

int status_read(const struct field *field, const struct node *node, struct error *err)
{
	if (strcmp(node->text, "429") != 0 && strcmp(node->text, "503") != 0)
		return node_error(node, err, "status must be 429 or 503, not \"%.64s\"",
				  node->text);
	field_set(field, *node->text == '4' ? 429 : 503);
	return 0;
}

int retry_after_check(const struct field *field, const struct node *node, struct error *err)
{
	if (field_get(field) % 1000 || field_get(field) > MAX_RETRY_AFTER_MS)
		return node_error(node, err, "retry-after must be whole seconds, from 1s to 1d");
	return 0;
}

const struct key listener_keys[] = {
	{ "listen", IN_LISTENER(listen), ENDPOINT, .check = check_listen, .required = true },
	{ "status", IN_LISTENER(status), status_read, key_write_number, .preset = DEFAULT_STATUS },
	{ "page", IN_LISTENER(page), PATH },
	{ "retry-after", IN_LISTENER(retry_after_ms), DURATION, .check = retry_after_check,
	  .preset = DEFAULT_RETRY_AFTER_MS },
	{ "proxy", IN_LISTENER(proxy), BOOLEAN },
	{ "challenge", IN_LISTENER(challenge), MAP_OF(challenge_keys), .check = check_no_page },
	{},
};

/* A listener is counted once all of it has been read. */
int listener_read(const struct field *field, const struct node *node, struct error *err)
{
	struct responder_section *section = field->value;
	int ret;

	if (section->count == MAX_LISTENERS)
		return node_error(node, err, "more than %d listeners", MAX_LISTENERS);
	ret = keys_read(field, &section->listeners[section->count], node, err);
	section->count++;
	return ret;
}

void listeners_write(const struct field *field, struct writer *out)
{
	const struct responder_section *section = field->value;

	keys_write_list(field, section->listeners, sizeof(struct listener), section->count, out);
}

int responder_read_page(const char *path, struct busy_page *page, struct error *err)
{
	/* Opening a FIFO must not wait for a writer. */
	int ret = 0, fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;
	ssize_t size;

	if (fd < 0)
		return error_system(err, -errno, "cannot read the page %s", path);
	if (fstat(fd, &status) || !S_ISREG(status.st_mode))
		ret = error_set(err, -EINVAL, "the page %s is not a regular file", path);
	else if (status.st_size > MAX_PAGE_BYTES)
		ret = error_set(err, -EFBIG, "the page %s is larger than %d KiB", path,
				MAX_PAGE_BYTES / 1024);
	else if ((size = read(fd, page->bytes, sizeof(page->bytes))) < 0)
		ret = error_system(err, -errno, "cannot read the page %s", path);
	else
		page->size = size;
	close(fd);
	return ret;
}

int listener_check_pages(const struct listener *listener, struct error *err)
{
	struct busy_page page;
	int ret = listener->page[0] ? responder_read_page(listener->page, &page, err) : 0;

	if (!ret && listener->challenge.page[0])
		ret = responder_read_page(listener->challenge.page, &page, err);
	return ret;
}

int responder_check_pages(const struct responder_section *section, struct error *err)
{
	int ret = 0;

	for (int i = 0; !ret && i < section->count; i++)
		ret = listener_check_pages(&section->listeners[i], err);
	return ret;
}
