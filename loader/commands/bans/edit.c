#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "commands/bans/bans.h"
#include "commands/common/ssh_session.h"
#include "kernel/dynset/members.h"
#include "kernel/tcp/close.h"

/* Things of one kind, for a notice that names the first and counts the rest. */
struct first_of_many {
	size_t count;
	struct quantity first;
	const char *group;
};

static void sample_add(struct first_of_many *sample, const struct range *range, const char *group)
{
	if (!sample->count++) {
		sample->first = range_format(range);
		sample->group = group;
	}
}

static struct quantity sample_rest(const struct first_of_many *sample)
{
	struct quantity out = {};

	if (sample->count > 1)
		snprintf(out.text, sizeof(out.text), " (and %zu more)", sample->count - 1);
	return out;
}

struct addition {
	const struct generation *gen;
	struct dynset_entry pattern; /* all but the prefix */
	__u64 for_ms;
	bool drops; /* it is a ban, or its group is denied */
	struct members allowed;
	struct dynset_entries entries;
	struct first_of_many passing, skipped, shortened;
	struct quantity had_left; /* the first that was shortened */
	size_t changes;
	int closed;
};

static int too_many(struct error *err)
{
	return error_set(err, -E2BIG, "more than %d prefixes; long lists belong in the policy",
			 MAX_MANUAL_ENTRIES);
}

static int add_target(struct addition *add, const struct range *range, bool typed,
		      struct error *err)
{
	const struct policy *policy = add->gen->policy;
	struct range rest = *range;
	struct coverage allowed;
	int ret = members_coverage(&add->allowed, range, &allowed, err);

	if (ret)
		return ret;
	if (allowed.all && typed && !add->pattern.group[0])
		return error_set(err, -EPERM,
				 "%s is in the allowed group %s, so a ban would not stop it",
				 range_format(range).text, first_group(policy, allowed.all));
	if (allowed.any)
		sample_add(&add->passing, range, first_group(policy, allowed.any));
	for (bool more = true; more;) {
		if (add->entries.count == MAX_MANUAL_ENTRIES)
			return too_many(err);
		more = range_take_prefix(&rest, &add->pattern.prefix);
		add->entries.items[add->entries.count++] = add->pattern;
	}
	return 0;
}

static int guard_session(const struct addition *add, struct error *err)
{
	struct session session;
	bool covered = false;
	__u64 allowed;
	int ret;

	if (!add->drops || !session_find(&session) ||
	    !ports_contain(&add->pattern.ports, session.port))
		return 0;
	for (size_t i = 0; i < add->entries.count; i++)
		covered |= session_is_within(&session, &add->entries.items[i].prefix);
	ret = members_groups_of(&add->allowed, &session.wire, &allowed, err);
	if (ret || !covered || allowed)
		return ret;
	if (!add->for_ms)
		return error_set(err, -EPERM,
				 "that would cut off your SSH session (%s to port %u) for good; "
				 "give --for to do it for a time",
				 prefix_format(&session.client).text, session.port);
	notice("warning: this cuts off your SSH session (%s to port %u) for %s",
	       prefix_format(&session.client).text, session.port,
	       duration_format(add->for_ms).text);
	return 0;
}

static void skip_locals(struct addition *add, struct ranges *ranges)
{
	struct ranges locals = {};

	ranges_take_locals(ranges, &locals);
	for (size_t i = 0; i < locals.count; i++)
		sample_add(&add->skipped, &locals.items[i], NULL);
	free(locals.items);
}

static bool is_like(const struct dynset_entry *entry, const void *context)
{
	const struct dynset_entry *pattern = context;

	return !entry->limit[0] && !strcmp(entry->group, pattern->group);
}

static int compare_with_present(struct addition *add, struct error *err)
{
	struct dynset_entries present;
	int ret = dynset_list(add->gen, is_like, &add->pattern, &present, err);

	for (size_t i = 0; !ret && i < add->entries.count; i++) {
		const struct dynset_entry *entry = &add->entries.items[i], *old = NULL;
		struct range range = prefix_range(&entry->prefix);

		if (present.count)
			old = bsearch(entry, present.items, present.count, sizeof(*entry),
				      entry_compare);
		add->changes += !old || old->until_ns != entry->until_ns;
		if (!old || old->until_ns <= entry->until_ns)
			continue;
		if (!add->shortened.count)
			add->had_left = entry_time_left(old, generation_now_ns(add->gen));
		sample_add(&add->shortened, &range, NULL);
	}
	free(present.items);
	return ret;
}

static int add_targets(struct addition *add, struct instance *inst, struct targets *targets,
		       struct error *err)
{
	const struct generation *gen = add->gen;
	int ret = members_read(gen, add->drops ? gen->policy->allow : 0, &add->allowed, err);

	if (add->drops)
		skip_locals(add, &targets->read);
	if (targets->read.count > MAX_MANUAL_ENTRIES)
		ret = too_many(err);
	add->pattern.until_ns =
		add->for_ms ? generation_now_ns(gen) + add->for_ms * NS_PER_MS : FOREVER;
	add->entries.items = must(calloc(MAX_MANUAL_ENTRIES, sizeof(struct dynset_entry)));
	for (size_t i = 0; !ret && i < targets->typed.count; i++)
		ret = add_target(add, &targets->typed.items[i], true, err);
	for (size_t i = 0; !ret && i < targets->read.count; i++)
		ret = add_target(add, &targets->read.items[i], false, err);
	ret = ret ?: guard_session(add, err) ?: compare_with_present(add, err) ?: instance_lock(inst, LOCK_WAIT_MS, err) ?: dynset_impose(gen, &add->entries, err);
	instance_unlock(inst);
	members_free(&add->allowed);
	return ret;
}

static int close_banned(struct addition *add, struct error *err)
{
	struct ranges banned = {};

	for (size_t i = 0; !add->gen->policy->observe && i < add->entries.count; i++)
		ranges_add(&banned,
			   (struct range[]){ prefix_range(&add->entries.items[i].prefix) });
	ranges_merge(&banned);
	add->closed = connections_close(add->gen, &banned, &add->pattern.ports, err);
	free(banned.items);
	return add->closed < 0 ? error_wrap(err, add->closed, "the ban is in force") : 0;
}

static void report_addition(const struct args *args, const char *ifname, const struct addition *add)
{
	const struct dynset_entry *pattern = &add->pattern;
	struct quantity what = prefix_format(&pattern->prefix);
	size_t count = add->entries.count;

	if (add->skipped.count)
		notice("%s: skipped %s%s: a private, shared or link-local range may be your own "
		       "network; name it on the command line to mean it",
		       args->from, add->skipped.first.text, sample_rest(&add->skipped).text);
	if (add->passing.count)
		notice("%s%s overlaps the allowed group %s, whose addresses still pass",
		       add->passing.first.text, sample_rest(&add->passing).text,
		       add->passing.group);
	if (add->shortened.count)
		notice("warning: this shortens the %s %s%s from %s to %s",
		       pattern->group[0] ? "membership of" : "ban on", add->shortened.first.text,
		       sample_rest(&add->shortened).text, add->had_left.text,
		       duration_format(add->for_ms).text);
	if (add->drops && add->gen->policy->observe)
		notice("warning: the policy only observes, so nothing is dropped");
	if (args->json) {
		print_json(json_pack("{ss sb sI sI sI so*}", "interface", ifname, "changed",
				     add->changes || add->closed, "added", count, "skipped",
				     add->skipped.count, "shortened", add->shortened.count,
				     "closed", args->close ? json_integer(add->closed) : NULL));
		return;
	}
	if (count != 1)
		snprintf(what.text, sizeof(what.text), "%zu prefixes", count);
	if (pattern->group[0])
		printf("%s: added %s to %s", ifname, what.text, pattern->group);
	else
		printf("%s: banned %s on %s", ifname, what.text, entry_scope(pattern).text);
	printf(" for %s\n", add->for_ms ? duration_format(add->for_ms).text : "good");
	if (args->close)
		printf("%s: closed %d connection%s\n", ifname, add->closed,
		       add->closed == 1 ? "" : "s");
}

int entries_add(const struct args *args, struct instance *inst, struct targets *targets,
		struct error *err)
{
	const struct policy *policy = inst->gen->policy;
	struct addition add = { .gen = inst->gen, .for_ms = targets->for_ms };
	int ret, index = targets->group ? policy_find_group(policy, targets->group, err) : 0;

	if (index < 0)
		return index;
	add.drops = !targets->group || (policy->deny & ~policy->allow) >> index & 1;
	if (targets->group)
		memcpy(add.pattern.group, policy->groups[index].name, NAME_SIZE);
	add.pattern.ports = targets->ports;
	match_protocols(&(struct match){ .ports = targets->ports }, add.pattern.protocols);
	ret = add_targets(&add, inst, targets, err);
	if (!ret && args->close)
		ret = close_banned(&add, err);
	if (!ret)
		report_addition(args, inst->iface.name, &add);
	free(add.entries.items);
	return ret;
}

struct removal {
	const char *group; /* empty for bans */
	const struct ranges *ranges;
	const struct ports *ports; /* only the bans on just these, or NULL */
	bool manual;
};

static bool lies_inside(const struct dynset_entry *entry, const void *context)
{
	const struct removal *removal = context;
	struct range range = prefix_range(&entry->prefix);

	if ((removal->manual && entry->limit[0]) ||
	    (removal->ports && memcmp(removal->ports, &entry->ports, sizeof(entry->ports)) != 0))
		return false;
	return !strcmp(entry->group, removal->group) && ranges_contain(removal->ranges, &range);
}

static bool overlaps(const struct dynset_entry *entry, const void *context)
{
	const struct removal *removal = context;
	struct range range = prefix_range(&entry->prefix);

	return !strcmp(entry->group, removal->group) && ranges_overlap(removal->ranges, &range);
}

static int report_wider(const struct generation *gen, const struct removal *removal,
			struct error *err)
{
	struct dynset_entries wider;
	int ret = dynset_list(gen, overlaps, removal, &wider, err);
	struct first_of_many sample = { .count = wider.count };

	if (wider.count &&
	    ranges_contain(removal->ranges, (struct range[]){ prefix_range(&wider.items->prefix) }))
		notice("%s%s is still banned on %s", prefix_format(&wider.items->prefix).text,
		       sample_rest(&sample).text, entry_scope(wider.items).text);
	else if (wider.count)
		notice("the wider %s %s%s still covers it", *removal->group ? "member" : "ban on",
		       prefix_format(&wider.items->prefix).text, sample_rest(&sample).text);
	free(wider.items);
	return ret;
}

/* What the policy still does: `deny` for a ban, or the lists of group @index. */
static int report_policy(const struct generation *gen, const struct removal *removal, int index,
			 struct error *err)
{
	__u64 groups = *removal->group ? 1ULL << index : gen->policy->deny;
	struct members members = { .gen = gen, .groups = groups };
	int ret = *removal->group ? 0 : members_read(gen, groups, &members, err);
	struct first_of_many held = {};
	struct coverage coverage;

	for (size_t i = 0; !ret && i < removal->ranges->count; i++) {
		ret = members_coverage(&members, &removal->ranges->items[i], &coverage, err);
		if (coverage.any)
			sample_add(&held, &removal->ranges->items[i],
				   first_group(gen->policy, coverage.any));
	}
	if (held.count && *removal->group)
		notice("%s%s: the policy lists addresses there in %s, and they stay until you edit "
		       "it, its files or its map",
		       held.first.text, sample_rest(&held).text, held.group);
	else if (held.count)
		notice("%s%s: addresses there are still denied, as part of the group %s",
		       held.first.text, sample_rest(&held).text, held.group);
	members_free(&members);
	return ret;
}

/* This is a way out of a lockout, so it goes ahead with the lock or without. */
static int lift(struct instance *inst, const struct removal *removal, struct error *err)
{
	int count = instance_lock(inst, LOCK_BRIEF_MS, err)
			    ? dynset_lift(inst->gen, lies_inside, removal, err)
			    : dynset_remove(inst->gen, lies_inside, removal, err);

	instance_unlock(inst);
	return count;
}

int entries_remove(const struct args *args, struct instance *inst, struct targets *targets,
		   struct error *err)
{
	const char *ifname = inst->iface.name, *group = targets->group ?: "";
	struct removal removal = { group, &targets->read,
				   args->limit.ports ? &targets->ports : NULL, args->manual };
	int count, index = targets->group ? policy_find_group(inst->gen->policy, group, err) : 0;

	for (size_t i = 0; i < targets->typed.count; i++)
		ranges_add(&targets->read, &targets->typed.items[i]);
	/* A list file, or an older version, may have stored the IPv6 form. */
	for (size_t i = 0; i < targets->nat64.count; i++)
		ranges_add(&targets->read, &targets->nat64.items[i]);
	ranges_merge(&targets->read);
	count = index < 0 ? index : lift(inst, &removal, err);
	if (count < 0)
		return count;
	if (args->json)
		print_json(json_pack("{ss sb si}", "interface", ifname, "changed", count > 0,
				     "removed", count));
	else if (*group)
		printf("%s: removed %d live member%s from %s\n", ifname, count,
		       count == 1 ? "" : "s", group);
	else
		printf("%s: lifted %d ban%s\n", ifname, count, count == 1 ? "" : "s");
	return report_wider(inst->gen, &removal, err)
		       ?: report_policy(inst->gen, &removal, index, err);
}
