/* The keys of a group, and the values that name one. */
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"
#include "policy/keys/keys.h"

/* A group with more entries than this gets a line for each. */
#define INLINE_ENTRIES 3

int group_lookup(const struct policy *policy, const struct node *node, struct error *err)
{
	int group;

	if (!strcasecmp(node->text, policy->groups[GROUP_KNOWN].name))
		return GROUP_KNOWN;
	group = policy_find_group(policy, node->text, err);
	return group < 0 ? node_blame(node, -EINVAL, err) : group;
}

int group_lookup_own(const struct policy *policy, const struct node *node, struct error *err)
{
	int group = group_lookup(policy, node, err);

	if (group == GROUP_KNOWN)
		return node_error(node, err,
				  "\"known\" is built in, and only for matches and tiers");
	return group;
}

int group_set_read(const struct field *field, const struct node *node, struct error *err)
{
	int group = group_lookup(field->policy, node, err);

	if (group >= 0)
		*(__u64 *)field->value |= 1ULL << group;
	return MIN(group, 0);
}

int own_group_set_read(const struct field *field, const struct node *node, struct error *err)
{
	return group_lookup_own(field->policy, node, err) < 0 ? -EINVAL
							      : group_set_read(field, node, err);
}

void group_set_write(const struct field *field, struct writer *out)
{
	for (int i = 0; i < GROUP_COUNT; i++)
		if (field_get(field) >> i & 1)
			write_item(out, field->key->name, field->policy->groups[i].name);
}

static void open_entries(const struct group *group, const char *key, char bracket,
			 struct writer *out)
{
	if (group->address_count + group->file_count <= INLINE_ENTRIES)
		write_open(out, key, bracket);
	else
		write_block(out, key);
}

static void close_entries(char bracket, struct writer *out)
{
	if (out->flow)
		write_close(out, bracket);
	else
		write_block_end(out);
}

static int read_address(const struct field *field, const struct node *node, struct error *err)
{
	struct group *group = field->object;

	group->addresses = array_grow(group->addresses, group->address_count, sizeof(struct range));
	return node_blame(
		node, range_parse(node->text, &group->addresses[group->address_count++], err), err);
}

static void write_addresses(const struct field *field, struct writer *out)
{
	const struct group *group = field->object;

	if (!group->address_count)
		return;
	open_entries(group, field->key->name, '[', out);
	for (size_t i = 0; i < group->address_count; i++)
		write_string(out, NULL, range_format(&group->addresses[i]).text);
	close_entries(']', out);
}

static int read_file(const struct field *field, const struct node *node, struct error *err)
{
	struct group *group = field->object;
	char path[PATH_MAX] = "";
	int ret = key_read_path(&(struct field){ .value = path, .base = field->base }, node, err);

	if (ret)
		return ret;
	group->files = array_grow(group->files, group->file_count, sizeof(char *));
	group->files[group->file_count++] = must(strdup(path));
	return 0;
}

static void write_files(const struct field *field, struct writer *out)
{
	const struct group *group = field->object;

	if (!group->file_count)
		return;
	open_entries(group, field->key->name, '[', out);
	for (size_t i = 0; i < group->file_count; i++)
		write_string(out, NULL, group->files[i]);
	close_entries(']', out);
}

const struct key group_keys[] = {
	{ "addresses", "Addresses, prefixes and ranges.", WHOLE_OBJECT, read_address,
	  write_addresses, .items = ITEMS_ANY },
	{ "files", "Lists of those, relative to the policy.", WHOLE_OBJECT, read_file, write_files,
	  .items = ITEMS_ANY },
	{},
};

int group_read(const struct field *field, const struct node *node, struct error *err)
{
	struct policy *policy = field->policy;
	struct group *group = &policy->groups[policy->group_count];
	int ret;

	if (policy->group_count == MAX_GROUPS)
		return node_error(node->key, err, "more than %d groups", MAX_GROUPS);
	if (!strcasecmp(node->key->text, "known"))
		return node_error(node->key, err, "the group name \"known\" is reserved");
	policy->group_count++;
	ret = node_name(node->key, group->name, err);
	/* A group may have live members only. */
	return ret || node->kind == NODE_EMPTY ? ret : keys_read(field, group, node, err);
}

void groups_write(const struct field *field, struct writer *out)
{
	const struct policy *policy = field->policy;

	if (!policy->group_count)
		return;
	write_block(out, field->key->name);
	for (int i = 0; i < policy->group_count; i++) {
		open_entries(&policy->groups[i], policy->groups[i].name, '{', out);
		keys_write(field, &policy->groups[i], out);
		close_entries('}', out);
	}
	write_block_end(out);
}
