/* The keys of a group, and the values that name one. */
#include <ctype.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"
#include "policy/keys/keys.h"

/* A group with more entries than this gets a line for each. */
#define INLINE_ENTRIES 3
#define MAX_SELECTORS 65536
#define MAX_DOMAIN_BYTES 253
#define DOMAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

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

/* The member of these three is a string on the heap. */
static int read_path(const struct field *field, const struct node *node, struct error *err)
{
	char path[PATH_MAX] = "";
	int ret = key_read_path(&(struct field){ .value = path, .base = field->base }, node, err);

	if (!ret)
		*(char **)field->value = must(strdup(path));
	return ret;
}

static int read_field(const struct field *field, const struct node *node, struct error *err)
{
	if (!*node->text)
		return node_error(node, err, "a field needs a name, or a column's number");
	*(char **)field->value = must(strdup(node->text));
	return 0;
}

static void write_text(const struct field *field, struct writer *out)
{
	if (*(char **)field->value)
		write_string(out, field->key->name, *(char **)field->value);
}

static const struct key file_keys[] = {
	{ "path", MEMBER(struct group_file, path), read_path, write_text, .required = true },
	{ "field", MEMBER(struct group_file, field), read_field, write_text },
	{},
};

static int read_file(const struct field *field, const struct node *node, struct error *err)
{
	struct group *group = field->object;
	struct group_file *file;
	struct field path;

	group->files = array_grow(group->files, group->file_count, sizeof(*file));
	file = memset(&group->files[group->file_count++], 0, sizeof(*file));
	if (node->kind == NODE_MAP)
		return keys_read(field, file, node, err);
	path = field_of(field, file_keys, file);
	return node_expect(node, NODE_SCALAR, err) ?: read_path(&path, node, err);
}

static void write_files(const struct field *field, struct writer *out)
{
	const struct group *group = field->object;

	if (!group->file_count)
		return;
	open_entries(group, field->key->name, '[', out);
	for (size_t i = 0; i < group->file_count; i++) {
		if (!group->files[i].field) {
			write_string(out, NULL, group->files[i].path);
			continue;
		}
		write_open(out, NULL, '{');
		keys_write(field, &group->files[i], out);
		write_close(out, '}');
	}
	close_entries(']', out);
}

static int check_mmdb(const struct field *field, const struct node *node, struct error *err)
{
	if (!node_get(node->parent, "countries") && !node_get(node->parent, "asns"))
		return node_error(node, err, "mmdb needs \"countries\" or \"asns\"");
	return 0;
}

static int check_selector(const struct field *field, const struct node *node, struct error *err)
{
	const struct group *group = field->object;

	if (!group->mmdb)
		return node_error(node->key, err, "%s needs \"mmdb\", the database to look in",
				  field->key->name);
	if (group->country_count && group->asn_count)
		return node_error(
			node->key, err,
			"a group takes \"countries\" or \"asns\", not both; make two groups");
	if (group->country_count + group->asn_count > MAX_SELECTORS)
		return node_error(node->key, err, "more than %d %s", MAX_SELECTORS,
				  field->key->name);
	return 0;
}

static int read_country(const struct field *field, const struct node *node, struct error *err)
{
	struct group *group = field->object;
	const unsigned char *text = (const unsigned char *)node->text;

	if (!isalpha(text[0]) || !isalpha(text[1]) || text[2])
		return node_error(node, err, "\"%.64s\" is not a country's two letters, such as NZ",
				  node->text);
	group->countries = array_grow(group->countries, group->country_count, 3);
	sprintf(group->countries[group->country_count++], "%c%c", toupper(text[0]),
		toupper(text[1]));
	return 0;
}

static void write_countries(const struct field *field, struct writer *out)
{
	const struct group *group = field->object;

	for (size_t i = 0; i < group->country_count; i++)
		write_item(out, field->key->name, group->countries[i]);
}

static int read_asn(const struct field *field, const struct node *node, struct error *err)
{
	struct group *group = field->object;
	__u64 asn;

	if (!digits_parse(node->text + (strncasecmp(node->text, "AS", 2) ? 0 : 2), UINT32_MAX,
			  &asn) ||
	    !asn)
		return node_error(node, err,
				  "\"%.64s\" is not an AS number, such as 64496 or AS64496",
				  node->text);
	group->asns = array_grow(group->asns, group->asn_count, sizeof(*group->asns));
	group->asns[group->asn_count++] = asn;
	return 0;
}

static void write_asns(const struct field *field, struct writer *out)
{
	const struct group *group = field->object;

	if (!group->asn_count)
		return;
	write_open(out, field->key->name, '[');
	for (size_t i = 0; i < group->asn_count; i++)
		write_number(out, NULL, group->asns[i]);
	write_close(out, ']');
}

/* Search engines publish theirs as googlebot.com, .googlebot.com or *.googlebot.com. */
static int read_domain(const struct field *field, const struct node *node, struct error *err)
{
	const char *text = node->text + !strncmp(node->text, "*.", strlen("*."));
	char domain[MAX_DOMAIN_BYTES + 1];
	size_t length;

	text += *text == '.';
	length = strlen(text);
	length -= length && text[length - 1] == '.';
	if (!length || length > MAX_DOMAIN_BYTES || text[strspn(text, DOMAIN_CHARACTERS)] ||
	    *text == '.' || strstr(text, "..") || !text[strspn(text, "0123456789.")])
		return node_error(node, err, "\"%.64s\" is not a domain, such as googlebot.com",
				  node->text);
	domain[text_fold((struct slice){ text, length }, domain).length] = '\0';
	if (!strchr(domain, '.'))
		return node_error(
			node, err,
			"anyone may have a name under \"%s\"; give a whole domain, such as "
			"googlebot.com",
			domain);
	if (!patterns_add(field->value, domain))
		return node_error(node, err, "these domains take over %d bytes",
				  PATTERNS_BYTES - 1);
	return 0;
}

const struct key group_keys[] = {
	{ "addresses", WHOLE_OBJECT, read_address, write_addresses, .items = ITEMS_ANY },
	{ "files", WHOLE_OBJECT, read_file, write_files, .items = ITEMS_ANY, .keys = file_keys },
	{ "mmdb", MEMBER(struct group, mmdb), read_path, write_text, check_mmdb },
	{ "countries", WHOLE_OBJECT, read_country, write_countries, check_selector,
	  .items = ITEMS_SOME },
	{ "asns", WHOLE_OBJECT, read_asn, write_asns, check_selector, .items = ITEMS_SOME },
	{ "dns", MEMBER(struct group, domains), PATTERNS(read_domain) },
	{ "map", MEMBER(struct group, map), BOOLEAN },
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
