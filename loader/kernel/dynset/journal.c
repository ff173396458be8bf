/* Edits wait here for the cluster's service, which need not be running when they are made. */
#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "kernel/dynset/internal.h"

/* Nodes of every version must agree on this. */
struct entry_id entry_id(const struct dynset_entry *entry)
{
	struct match match = { .ports = entry->ports };
	struct {
		struct address address;
		__u64 protocols[4];
		char group[NAME_SIZE], limit[NAME_SIZE];
		__u8 length, ipv6;
		struct port_range ports[MAX_PORT_RANGES];
	} name = { entry->prefix.address, .length = entry->prefix.length,
		   .ipv6 = entry->prefix.ipv6 };
	size_t port_bytes = entry->ports.count * sizeof(*name.ports);
	struct entry_id id;

	memcpy(match.protocols, entry->protocols, sizeof(match.protocols));
	if (!match_protocols(&match, name.protocols))
		memset(name.protocols, 0, sizeof(name.protocols));
	memcpy(name.group, entry->group, strnlen(entry->group, NAME_SIZE));
	memcpy(name.limit, entry->limit, strnlen(entry->limit, NAME_SIZE));
	memcpy(name.ports, entry->ports.ranges, port_bytes);
	crypto_generichash((__u8 *)&id, sizeof(id), (const __u8 *)&name,
			   offsetof(typeof(name), ports) + port_bytes, NULL, 0);
	return id;
}

bool entry_is_permanent_member(const struct dynset_entry *entry)
{
	return entry->group[0] && entry->until_ns == FOREVER;
}

/* What a forged packet could have earned stays on the node that saw the packet. */
bool entry_may_spread(const struct policy *policy, const struct dynset_entry *entry)
{
	return !entry->limit[0] || policy_vouches_for(policy, entry->limit);
}

int journal_note(const struct generation *gen, const struct dynset_entry *entry, __u64 until_ns)
{
	struct journal_edit edit = { generation_now_ns(gen), until_ns, !!entry->limit[0] };
	struct entry_id id;

	if (gen->maps[MAP_JOURNAL] < 0 || !entry_may_spread(gen->policy, entry) ||
	    (until_ns && entry_is_permanent_member(entry)))
		return 0;
	id = entry_id(entry);
	return bpf_map_update_elem(gen->maps[MAP_JOURNAL], &id, &edit, BPF_ANY);
}

int journal_read(int journal, bool clear, struct edits *edits, struct error *err)
{
	__u32 cursor, count = MAX_DYNSET_ENTRIES;
	int ret;

	*edits = (struct edits){ must(malloc(count * sizeof(*edits->ids))),
				 must(malloc(count * sizeof(*edits->items))) };
	ret = (clear ? bpf_map_lookup_and_delete_batch : bpf_map_lookup_batch)(
		journal, NULL, &cursor, edits->ids, edits->items, &count, NULL);
	if (ret && ret != -ENOENT)
		return error_system(err, ret, "cannot read the edits to bans and group members");
	edits->count = count;
	return 0;
}

void edits_free(struct edits *edits)
{
	free(edits->ids);
	free(edits->items);
}
