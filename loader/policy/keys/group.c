/* Named sets of addresses. */
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"
#include "policy/reader.h"

int group_lookup(const struct reader *reader, const struct node *node, struct error *err)
{
	int ret = node_expect(node, NODE_SCALAR, err);

	if (ret)
		return ret;
	if (!strcasecmp(node->text, reader->policy->groups[GROUP_KNOWN].name))
		return GROUP_KNOWN;
	ret = policy_find_group(reader->policy, node->text, err);
	return ret < 0 ? node_blame(node, -EINVAL, err) : ret;
}

int group_lookup_own(const struct reader *reader, const struct node *node, struct error *err)
{
	int group = group_lookup(reader, node, err);

	if (group == GROUP_KNOWN)
		return node_error(node, err,
				  "\"known\" is built in, and only for matches and tiers");
	return group;
}

int group_include(const struct reader *reader, const struct node *node, __u64 *groups,
		  struct error *err)
{
	int group = group_lookup(reader, node, err);

	if (group < 0)
		return group;
	*groups |= 1ULL << group;
	return 0;
}

/* Makes room for one more of @count items, by doubling whenever that is a power of two. */
static void *grow(void *items, size_t count, size_t size)
{
	return count & (count - 1) ? items : must(reallocarray(items, count ? 2 * count : 1, size));
}

static int read_address(struct reader *reader, const struct node *node, struct error *err)
{
	struct group *group = reader->group;
	int ret = node_expect(node, NODE_SCALAR, err);

	if (ret)
		return ret;
	group->addresses = grow(group->addresses, group->address_count, sizeof(struct range));
	ret = range_parse(node->text, &group->addresses[group->address_count++], err);
	return node_blame(node, ret, err);
}

static int read_addresses(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_list(reader, node, read_address, err);
}

static int read_file(struct reader *reader, const struct node *node, struct error *err)
{
	struct group *group = reader->group;
	char path[PATH_MAX] = "";
	int ret = node_path(reader, node, path, err);

	if (ret)
		return ret;
	group->files = grow(group->files, group->file_count, sizeof(char *));
	group->files[group->file_count++] = must(strdup(path));
	return 0;
}

static int read_files(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_list(reader, node, read_file, err);
}

int group_read(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "addresses", read_addresses },
		{ "files", read_files },
		{},
	};
	struct policy *policy = reader->policy;
	int ret;

	if (policy->group_count == MAX_GROUPS)
		return node_error(node->key, err, "more than %d groups", MAX_GROUPS);
	if (!strcasecmp(node->key->text, "known"))
		return node_error(node->key, err, "the group name \"known\" is reserved");
	reader->group = &policy->groups[policy->group_count++];
	ret = node_name(node->key, reader->group->name, err);
	/* A group may have live members only. */
	if (ret || node->kind == NODE_EMPTY)
		return ret;
	return node_read_keys(reader, node, keys, err);
}
