#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "commands/bans/bans.h"
#include "commands/common/with_instance.h"
#include "kernel/dynset/members.h"
#include "kernel/state/buckets.h"
#include "kernel/state/group_tries.h"
#include "kernel/state/rates.h"

/* Each part is written both ways, and the command prints one of them. */
struct explanation {
	const struct generation *gen;
	struct prefix source;
	struct prefix wire;	       /* differs behind NAT64, where entries for either apply */
	struct dynset_entries entries; /* those that hold it */
	__u64 listed, groups;
	__u64 now_ns;
	FILE *text;
	json_t *json;
};

static bool holds(const struct dynset_entry *entry, const void *context)
{
	const struct explanation *ex = context;

	return prefix_contains(&entry->prefix, &ex->source) ||
	       prefix_contains(&entry->prefix, &ex->wire);
}

static json_t *section(struct explanation *ex, const char *key)
{
	json_t *list = json_array();

	json_object_set_new(ex->json, key, list);
	return list;
}

static int find_groups(struct explanation *ex, struct error *err)
{
	const struct members lists = { .gen = ex->gen, .groups = ~0ULL };
	int ret = members_groups_of(&lists, &ex->wire, &ex->listed, err)
			  ?: dynset_list(ex->gen, holds, ex, &ex->entries, err);

	ex->groups = ex->listed;
	if (source_is_known(ex->gen, &ex->source))
		ex->groups |= 1ULL << GROUP_KNOWN;
	for (size_t i = 0; i < ex->entries.count; i++) {
		int group = policy_find_group(ex->gen->policy, ex->entries.items[i].group, err);

		if (group >= 0)
			ex->groups |= 1ULL << group;
	}
	return ret;
}

static void explain_standing(struct explanation *ex)
{
	const struct policy *policy = ex->gen->policy;
	const char *standing = "ordinary", *words = "neither allowed, denied nor banned";

	for (size_t i = 0; i < ex->entries.count; i++)
		if (!ex->entries.items[i].group[0])
			standing = words = "banned";
	if (ex->groups & policy->deny)
		standing = words = "denied";
	if (ex->groups & policy->allow) {
		standing = "allowed";
		words = "allowed, so never limited, denied or banned";
	}
	fprintf(ex->text, "%s: %s%s\n", prefix_format(&ex->source).text, words,
		policy->observe ? " (the policy only observes)" : "");
	json_object_set_new(ex->json, "standing", json_string(standing));
	json_object_set_new(ex->json, "observe", json_boolean(policy->observe));
}

/* The entries of a group, or with "" the bans. */
static void explain_entries(struct explanation *ex, const char *group, json_t *list)
{
	for (size_t i = 0; i < ex->entries.count; i++) {
		const struct dynset_entry *entry = &ex->entries.items[i];

		if (strcmp(entry->group, group) != 0)
			continue;
		json_array_append_new(list, listing_json(entry, ex->now_ns));
		if (*group)
			fprintf(ex->text, "  group %s: live, as %s", group,
				prefix_format(&entry->prefix).text);
		else
			fprintf(ex->text, "  ban: %s on %s", prefix_format(&entry->prefix).text,
				entry_scope(entry).text);
		fprintf(ex->text, ", %s%s (%s)\n", entry_time_left(entry, ex->now_ns).text,
			entry->until_ns == FOREVER ? "" : " left", entry_origin(entry).text);
	}
}

static void explain_groups(struct explanation *ex)
{
	const struct policy *policy = ex->gen->policy;
	__u64 mapped = group_tries_find(ex->gen, ex->wire.address, ex->wire.ipv6);
	json_t *groups = section(ex, "groups");

	for (int i = 0; i < GROUP_COUNT; i++) {
		const char *name = policy->groups[i].name;
		bool listed = ex->listed >> i & 1;
		json_t *live;

		if (!(ex->groups >> i & 1))
			continue;
		if (listed)
			fprintf(ex->text, "  group %s: listed %s\n", name,
				mapped >> i & 1 ? "in its map" : "by the policy");
		if (i == GROUP_KNOWN)
			fprintf(ex->text, "  group %s: seen here before\n", name);
		live = json_array();
		explain_entries(ex, name, live);
		json_array_append_new(groups, json_pack("{ss sb so}", "name", name, "listed",
							listed, "live", live));
	}
}

static bool asks_only_for_source(struct match match)
{
	memset(match.groups, 0, sizeof(match.groups));
	match.group_count = 0;
	match.except = 0;
	memset(&match.sources, 0, sizeof(match.sources));
	return match_is_empty(&match);
}

static int explain_class(struct explanation *ex, int index, int class_index, json_t *list,
			 struct error *err)
{
	const struct limit *limit = &ex->gen->policy->limits[index];
	const struct class_spec *configured = &limit->classes[class_index];
	const char *kind = limit->has_shares ? "share" : "tier";
	bool bytes = limit->count == COUNT_BYTES, single;
	struct level level = {};
	struct quantity rate;
	struct rate_class cls;
	json_t *json;
	int ret = rate_class_read_effective(ex->gen, index, class_index, &cls, err)
			  ?: bucket_read(ex->gen, index, class_index, &ex->source, ex->groups,
					 &level, err);

	if (ret && ret != -ENOENT)
		return ret;
	single = !ret;
	rate = rate_format((struct rate){ cls.rate, configured->rate.period_ms }, bytes);
	fprintf(ex->text, "  limit %s", limit->name);
	if (class_index)
		fprintf(ex->text, ", %s %s", kind, configured->name);
	if (single)
		fprintf(ex->text, ": %llu of %llu %s left", level.left, level.size,
			count_names[limit->count]);
	else
		fprintf(ex->text, ": no single bucket for an address");
	if (limit->count == COUNT_OPEN_CONNECTIONS)
		fprintf(ex->text, " (per %s", limit_per_name(limit));
	else
		fprintf(ex->text, " (%s%s, per %s, %s",
			class_index && limit->has_shares ? "guarantee " : "", rate.text,
			limit_per_name(limit), algorithm_names[limit->algorithm]);
	fprintf(ex->text, "%s)\n", limit->observe ? ", observing only" : "");

	json = json_pack("{ss ss ss ss so? sI sI si}", "name", limit->name, "count",
			 count_names[limit->count], "per", limit_per_name(limit), "algorithm",
			 algorithm_names[limit->algorithm], "left",
			 single ? json_integer(level.left) : NULL, "size", level.size, "rate",
			 cls.rate, "period_ms", configured->rate.period_ms);
	if (class_index)
		json_object_set_new(json, kind, json_string(configured->name));
	json_array_append_new(list, json);
	return 0;
}

/* A share may also ask for ports, so the source's packets can fall into several. */
static int explain_limit(struct explanation *ex, int index, json_t *list, struct error *err)
{
	const struct limit *limit = &ex->gen->policy->limits[index];
	int ret = limit->has_shares ? explain_class(ex, index, 0, list, err) : 0;

	for (int i = 1; !ret && i < limit->nr_classes; i++) {
		if (!match_admits_source(&limit->classes[i].match, &ex->source, ex->groups))
			continue;
		ret = explain_class(ex, index, i, list, err);
		if (asks_only_for_source(limit->classes[i].match))
			return ret;
	}
	return ret ?: explain_class(ex, index, 0, list, err);
}

static int explain_all(struct explanation *ex, struct error *err)
{
	const struct policy *policy = ex->gen->policy;
	int ret = find_groups(ex, err);
	json_t *limits;

	if (ret)
		return ret;
	explain_standing(ex);
	explain_groups(ex);
	explain_entries(ex, "", section(ex, "bans"));
	limits = section(ex, "limits");
	if (ex->groups & policy->allow)
		return 0;
	for (int i = 0; !ret && i < policy->limit_count; i++)
		if (match_admits_source(&policy->limits[i].classes[0].match, &ex->source,
					ex->groups))
			ret = explain_limit(ex, i, limits, err);
	return ret;
}

static int explain(const struct args *args, struct instance *inst, struct error *err)
{
	struct explanation ex = { .gen = inst->gen, .now_ns = generation_now_ns(inst->gen) };
	struct prefix given;
	char *text;
	size_t len;
	int ret;

	if (prefix_parse(args->operands[1], &given, err))
		return misuse(err);
	ex.wire = prefix_of(given.address, given.ipv6, given.ipv6 ? 128 : 32);
	ex.source = prefix_as_client(ex.wire);
	if (given.length != ex.wire.length)
		notice("%s is a prefix; this is its first address", prefix_format(&given).text);
	ex.text = must(open_memstream(&text, &len));
	ex.json = json_pack("{ss ss}", "interface", inst->iface.name, "address",
			    prefix_format(&ex.source).text);
	ret = explain_all(&ex, err);
	fclose(ex.text);
	if (!ret && args->json)
		print_json(json_incref(ex.json));
	else if (!ret)
		fputs(text, stdout);
	json_decref(ex.json);
	free(ex.entries.items);
	free(text);
	return ret;
}

int explain_command(const struct args *args)
{
	return with_instance(args, args->operands[0], explain);
}
