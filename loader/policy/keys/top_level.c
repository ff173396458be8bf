/* The top-level keys, and through them the text of a whole policy or of any part. */
#include <string.h>

#include "base/util.h"
#include "policy/keys/keys.h"

#define IN_POLICY(member) MEMBER(struct policy, member)

static void write_fragments(const struct field *field, struct writer *out)
{
	if (policy_sets_fragments(field->policy))
		key_write_map(field, out);
}

static int read_answers(const struct field *field, const struct node *node, struct error *err)
{
	struct rate rate = {};
	bool is_size = false;
	__u64 per_s;
	int ret = rate_parse(node->text, &rate, &is_size, err);

	if (ret)
		return node_blame(node, ret, err);
	if (is_size || rate_convert(rate, 1000, &per_s) || per_s > MAX_ANSWERS_PER_S)
		return node_error(node, err,
				  "expected a whole number of packets a second, such as 100k/s");
	field_set(field, per_s);
	return 0;
}

static void write_answers(const struct field *field, struct writer *out)
{
	if (field_get(field) != field->key->preset)
		write_plain(out, field->key->name,
			    rate_format((struct rate){ field_get(field), 1000 }, false).text);
}

static const struct key metrics_keys[] = {
	{ "listen", MEMBER(struct metrics_section, listen), ENDPOINT, .required = true },
	{},
};

static int read_events_file(const struct field *field, const struct node *node, struct error *err)
{
	return !strcmp(node->text, "-") ? 0 : key_read_path(field, node, err);
}

static const struct key events_keys[] = {
	{ "file", MEMBER(struct events_section, file), read_events_file, key_write_text },
	{},
};

static int read_events(const struct field *field, const struct node *node, struct error *err)
{
	strcpy(field->policy->events.file, "-");
	return node->kind == NODE_EMPTY ? 0 : key_read_map(field, node, err);
}

static void write_watch(const struct field *field, struct writer *out)
{
	if (!keys_are_set(field))
		return;
	write_block(out, field->key->name);
	keys_write(field, field->value, out);
	write_block_end(out);
}

static const struct key adaptive_keys[] = {
	{ "observe", MEMBER(struct adaptive_section, observe), BOOLEAN },
	{},
};

static int read_adaptive(const struct field *field, const struct node *node, struct error *err)
{
	field->policy->adaptive.on = true;
	return node->kind == NODE_EMPTY ? 0 : key_read_map(field, node, err);
}

static void write_adaptive(const struct field *field, struct writer *out)
{
	if (field->policy->adaptive.on)
		write_plain(out, field->key->name,
			    field->policy->adaptive.observe ? "{ observe: true }" : "{}");
}

static const struct key top_level_keys[] = {
	{ "max-sources", IN_POLICY(max_sources), NUMBER(1, MAX_MAX_SOURCES) },
	{ "observe", IN_POLICY(observe), BOOLEAN },
	{ "fragments", IN_POLICY(fragments.classes[0]), key_read_map, write_fragments,
	  .keys = fragment_keys },
	{ "answers", IN_POLICY(answers_per_s), read_answers, write_answers,
	  .preset = DEFAULT_ANSWERS_PER_S },
	{ "groups", WHOLE_OBJECT, group_read, groups_write, .items = ITEMS_NAMED,
	  .keys = group_keys },
	{ "allow", IN_POLICY(allow), own_group_set_read, group_set_write, .items = ITEMS_ANY },
	{ "deny", IN_POLICY(deny), own_group_set_read, group_set_write, .items = ITEMS_ANY },
	{ "limits", WHOLE_OBJECT, limit_read, limits_write, .items = ITEMS_ANY,
	  .keys = limit_keys },
	/* From here on, each belongs to a service. */
	{ "metrics", IN_POLICY(metrics), MAP_OF(metrics_keys) },
	{ "events", IN_POLICY(events), read_events, key_write_map, .keys = events_keys },
	{ "notify", IN_POLICY(notify), MAP_OF(notify_keys) },
	{ "attacks", IN_POLICY(attacks), MAP_OF(attacks_keys) },
	{ "responder", IN_POLICY(responder), listener_read, listeners_write, .items = ITEMS_ANY,
	  .keys = listener_keys },
	{ "gate", IN_POLICY(gate), MAP_OF(gate_keys) },
	{ "watch", IN_POLICY(watch), key_read_map, write_watch, .keys = watch_keys },
	{ "cluster", IN_POLICY(cluster), MAP_OF(cluster_keys) },
	{ "adaptive", IN_POLICY(adaptive), read_adaptive, write_adaptive, .keys = adaptive_keys },
	{},
};

const struct key policy_root = { .keys = top_level_keys };

/* Outside "limits", the only limit is the bucket for fragments. */
static struct field root_of(const struct policy *policy, const char *base)
{
	struct policy *whole = (struct policy *)policy;

	return (struct field){ &policy_root, whole, whole, whole, &whole->fragments, base };
}

int policy_from_document(const struct node *root, const char *base, struct policy **policy,
			 struct error *err)
{
	struct field field = root_of(policy_new(), base ?: ".");
	int ret = key_read_map(&field, root, err) ?: gate_complete(&field, root, err);

	if (ret)
		policy_free(field.policy);
	else
		*policy = field.policy;
	return ret;
}

char *policy_format(const struct policy *policy)
{
	struct field root = root_of(policy, NULL);
	struct writer out;

	writer_start(&out);
	keys_write(&root, policy, &out);
	return writer_finish(&out);
}

char *policy_key_text(const struct policy *policy, const char *path)
{
	struct field field = root_of(policy, NULL);
	struct writer out;

	do {
		const struct key *key = field.key->keys;
		size_t length = strcspn(path, "/");

		while (strlen(key->name) != length || strncmp(key->name, path, length) != 0)
			key++;
		field = field_of(&field, key, field.value);
		path += length + !!path[length];
	} while (*path);
	writer_start(&out);
	field_write(&field, &out);
	return writer_finish(&out);
}

bool policy_has_key(const struct policy *policy, const char *path)
{
	char *text = policy_key_text(policy, path);
	bool has = *text;

	free(text);
	return has;
}

bool policy_same_key(const struct policy *a, const struct policy *b, const char *path)
{
	char *one = policy_key_text(a, path), *other = policy_key_text(b, path);
	bool same = !strcmp(one, other);

	free(one);
	free(other);
	return same;
}
