#include "kernel/dynset/batch.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/dynset/classes.h"

struct batch batch_new(size_t room)
{
	return (struct batch){ .keys = must(calloc(room + 1, sizeof(struct dynset_key))),
			       .until_ns = must(calloc(room + 1, sizeof(__u64))) };
}

void batch_free(struct batch *batch)
{
	free(batch->keys);
	free(batch->until_ns);
}

int batch_read(const struct generation *gen, struct batch *batch, struct error *err)
{
	__u32 cursor, count = MAX_DYNSET_ENTRIES;
	int ret;

	*batch = batch_new(MAX_DYNSET_ENTRIES);
	if (!gen->dynset_index->nr_classes)
		return 0;
	ret = bpf_map_lookup_batch(gen->maps[MAP_DYNSET], NULL, &cursor, batch->keys,
				   batch->until_ns, &count, NULL);
	/* -ENOENT is the end of the map, which always fits. */
	if (ret && ret != -ENOENT)
		return error_system(err, ret, "cannot read the bans and group members");
	batch->count = count;
	return 0;
}

struct patterns *patterns_read(const struct generation *gen)
{
	struct patterns *patterns = must(calloc(1, sizeof(*patterns)));
	const struct policy *policy = gen->policy;

	for (__u64 i = 0; i < MIN(gen->dynset_index->nr_classes, MAX_DYNSET_CLASSES); i++) {
		const struct dynset_scope *scope = &gen->dynset_index->classes[i].scope;
		struct dynset_entry *entry = &patterns->entries[i];

		entry->prefix = (struct prefix){ .length = scope->length, .ipv6 = scope->ipv6 };
		memcpy(entry->limit, scope->limit, NAME_SIZE - 1);
		if (!scope->any_protocol)
			memcpy(entry->protocols, scope->protocols, sizeof(entry->protocols));
		memcpy(entry->ports.ranges, scope->ports, sizeof(scope->ports));
		entry->ports.count = MIN(scope->port_count, MAX_PORT_RANGES);
		for (int group = 0; scope->group_tag && group < policy->group_count; group++)
			if (group_tag(policy->groups[group].name) == scope->group_tag)
				memcpy(entry->group, policy->groups[group].name, NAME_SIZE);
		patterns->orphaned[i] = scope->group_tag && !entry->group[0];
	}
	return patterns;
}

int dynset_class_for(const struct generation *gen, const struct dynset_entry *entry,
		     struct error *err)
{
	const struct prefix *prefix = &entry->prefix;
	struct match match = { .ports = entry->ports };
	struct dynset_scope scope;

	memcpy(match.protocols, entry->protocols, sizeof(match.protocols));
	scope = entry->group[0] ? dynset_scope_of_group(prefix->ipv6, prefix->length, entry->group)
				: dynset_scope_of_ban(prefix->ipv6, prefix->length, &match);
	memcpy(scope.limit, entry->limit, strnlen(entry->limit, NAME_SIZE - 1));
	return dynset_class_get(gen, &scope, entry->until_ns, err);
}
