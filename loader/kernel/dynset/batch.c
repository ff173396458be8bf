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
	__u32 cursor, count = MAX_MARKS;
	int ret;

	*batch = batch_new(MAX_MARKS);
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
		const struct dynset_scope *meaning = &gen->dynset_index->classes[i].meaning;
		struct mark *mark = &patterns->marks[i];

		mark->prefix = (struct prefix){ .length = meaning->length, .ipv6 = meaning->ipv6 };
		memcpy(mark->limit, meaning->limit, NAME_SIZE - 1);
		if (!meaning->any_protocol)
			memcpy(mark->protocols, meaning->protocols, sizeof(mark->protocols));
		memcpy(mark->ports.ranges, meaning->ports, sizeof(meaning->ports));
		mark->ports.count = MIN(meaning->port_count, MAX_PORT_RANGES);
		for (int group = 0; meaning->group_tag && group < policy->group_count; group++)
			if (group_tag(policy->groups[group].name) == meaning->group_tag)
				memcpy(mark->group, policy->groups[group].name, NAME_SIZE);
		patterns->orphaned[i] = meaning->group_tag && !mark->group[0];
	}
	return patterns;
}

int mark_enrol(const struct generation *gen, const struct mark *mark, struct error *err)
{
	const struct prefix *prefix = &mark->prefix;
	struct match match = { .ports = mark->ports };
	struct dynset_scope meaning;

	memcpy(match.protocols, mark->protocols, sizeof(match.protocols));
	meaning = mark->group[0] ? roster_of_group(prefix->ipv6, prefix->length, mark->group)
				 : roster_of_ban(prefix->ipv6, prefix->length, &match);
	memcpy(meaning.limit, mark->limit, strnlen(mark->limit, NAME_SIZE - 1));
	return roster_enrol(gen, &meaning, mark->until_ns, err);
}
