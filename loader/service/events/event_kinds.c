#include "service/events/event_kinds.h"

#include <string.h>

#include "base/util.h"
#include "kernel/state/counters.h"
#include "service/entry_json.h"

json_t *event_of_entry(const struct generation *gen, const struct dynset_entry *entry,
		       enum dynset_change change)
{
	static const struct {
		const char *ban, *member, *cause;
	} names[] = {
		[DYNSET_BEGAN] = { "ban_began", "member_began" },
		[DYNSET_CHANGED] = { "ban_changed", "member_changed" },
		[DYNSET_EXPIRED] = { "ban_ended", "member_ended", "expired" },
		[DYNSET_LIFTED] = { "ban_ended", "member_ended", "lifted" },
	};
	json_t *event = json_pack("{ss ss*}", "event",
				  entry->group[0] ? names[change].member : names[change].ban,
				  "cause", names[change].cause);

	json_object_update_new(event, entry_to_json(entry, moment_now(gen)));
	return event;
}

/* Each limit's text, by name. A struct limit would also differ when groups are only renumbered. */
static json_t *describe_limits(const struct policy *policy)
{
	json_t *texts = json_object();

	for (int i = 0; i < policy->limit_count; i++) {
		char *text = policy_limit_text(policy, i);

		json_object_set_new(texts, policy->limits[i].name, json_string(text));
		free(text);
	}
	return texts;
}

json_t *event_of_policy(const struct generation *old, const struct generation *gen,
			bool lists_changed)
{
	json_t *before = describe_limits(old->policy), *after = describe_limits(gen->policy);
	json_t *added = json_array(), *removed = json_array(), *changed = json_array(), *text;
	const char *name;

	json_object_foreach(before, name, text)
		if (!json_object_get(after, name))
			json_array_append_new(removed, json_string(name));
	json_object_foreach(after, name, text) {
		const json_t *was = json_object_get(before, name);

		if (!json_equal(was, text))
			json_array_append_new(was ? changed : added, json_string(name));
	}
	json_decref(before);
	json_decref(after);
	return json_pack("{ss so so so sb sb}", "event", "policy_changed", "limits_added", added,
			 "limits_removed", removed, "limits_changed", changed, "lists_changed",
			 lists_changed, "observe", gen->policy->observe);
}

static json_t *source_of(const struct pkt_event *refusal)
{
	bool ipv6 = refusal->flags & PKT_F_IPV6;
	struct prefix prefix = prefix_of(refusal->source, ipv6, ipv6 ? 128 : 32);

	return refusal->flags & PKT_F_IP ? json_string(prefix_format(&prefix).text) : NULL;
}

static json_t *port_of(const struct pkt_event *refusal, __u16 port)
{
	return refusal->flags & PKT_F_PORTS ? json_integer(port) : NULL;
}

json_t *event_of_refusal(const struct pkt_event *refusal, const struct generation *old,
			 const struct generation *gen)
{
	const char *limit = limit_name(gen, refusal->limit);

	if (limit && strcmp(limit, limit_name(old, refusal->limit) ?: "") != 0)
		limit = NULL;
	return json_pack("{ss ss ss? so? so? so? so? si}", "event", "refused", "reason",
			 reason_name(refusal->reason), "limit", limit, "source", source_of(refusal),
			 "source_port", port_of(refusal, refusal->source_port), "port",
			 port_of(refusal, refusal->port), "protocol",
			 refusal->flags & PKT_F_IP ? record_protocol(refusal->protocol) : NULL,
			 "bytes", refusal->length);
}
