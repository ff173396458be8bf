/* A policy file, and its top-level keys. */
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "policy/sections/sections.h"

static int read_max_sources(struct reader *reader, const struct node *node, struct error *err)
{
	return node_number(node, 1, MAX_MAX_SOURCES, &reader->policy->max_sources, err);
}

static int read_observe(struct reader *reader, const struct node *node, struct error *err)
{
	return node_bool(node, &reader->policy->observe, err);
}

static int read_groups(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_named(reader, node, group_read, err);
}

static int include_own(const struct reader *reader, const struct node *node, __u64 *groups,
		       struct error *err)
{
	return group_lookup_own(reader, node, err) < 0 ? -EINVAL
						       : group_include(reader, node, groups, err);
}

static int read_allowed(struct reader *reader, const struct node *node, struct error *err)
{
	return include_own(reader, node, &reader->policy->allow, err);
}

static int read_allow(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_list(reader, node, read_allowed, err);
}

static int read_denied(struct reader *reader, const struct node *node, struct error *err)
{
	return include_own(reader, node, &reader->policy->deny, err);
}

static int read_deny(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_list(reader, node, read_denied, err);
}

static int read_limits(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_list(reader, node, limit_read, err);
}

int policy_from_document(const struct node *root, const char *base, struct policy **policy,
			 struct error *err)
{
	static const struct key keys[] = {
		{ "max-sources", read_max_sources },
		{ "observe", read_observe },
		{ "fragments", fragments_read },
		{ "groups", read_groups },
		{ "allow", read_allow },
		{ "deny", read_deny },
		{ "cluster", cluster_read },
		{ "limits", read_limits },
		{ "metrics", metrics_read },
		{ "events", events_read },
		{ "responder", responder_read },
		{ "watch", watch_read },
		{},
	};
	struct reader reader = { .base = base ?: ".", .policy = policy_new() };
	int ret = node_read_keys(&reader, root, keys, err);

	if (ret)
		policy_free(reader.policy);
	else
		*policy = reader.policy;
	return ret;
}

int policy_parse(const char *text, size_t len, const char *source, const char *base,
		 struct policy **policy, struct error *err)
{
	struct node *root;
	int ret = document_parse(text, len, source, &root, err);

	if (ret)
		return ret;
	ret = policy_from_document(root, base, policy, err);
	document_free(root);
	return ret;
}

/* A pipe or an inherited descriptor has no directory in which lists could lie beside it. */
static bool has_directory(const char *path)
{
	struct stat status;

	if (!strcmp(path, "/dev/stdin") || !strncmp(path, "/dev/fd/", strlen("/dev/fd/")))
		return false;
	return !stat(path, &status) && S_ISREG(status.st_mode);
}

int policy_read_file(const char *path, const char *base, struct policy **policy, struct error *err)
{
	FILE *file = fopen(path, "re");
	char *text, *copy;
	size_t len;
	int ret;

	if (!file)
		return error_system(err, -errno, "%s", path);
	text = must(malloc(POLICY_MAX_BYTES + 1));
	copy = must(strdup(path));
	if (!base && has_directory(path))
		base = dirname(copy);

	len = fread(text, 1, POLICY_MAX_BYTES + 1, file);
	if (ferror(file))
		ret = error_system(err, -errno, "%s", path);
	else if (len > POLICY_MAX_BYTES)
		ret = error_set(
			err, -EFBIG,
			"%s: a policy may be at most %s; keep long lists in a group's files", path,
			amount_format(POLICY_MAX_BYTES, true).text);
	else
		ret = policy_parse(text, len, path, base, policy, err);
	free(copy);
	free(text);
	fclose(file);
	return ret;
}
