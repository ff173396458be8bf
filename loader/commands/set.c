#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/did_you_mean.h"
#include "base/util.h"
#include "commands/common/with_instance.h"
#include "kernel/state/rates.h"

/* New values for classes first to first + count - 1 of one limit. */
struct edit {
	const struct limit *limit;
	int index;
	int first, count;
	struct rate_class classes[MAX_CLASSES];
	__u64 former_rate; /* of the first */
	bool changed, misused;
};

static __u64 scaled(__u64 value, double factor, __u64 least)
{
	double exact = fmin(round(value * factor), 0x1p63);

	return MAX((__u64)exact, MIN(value, least));
}

static int scale_classes(const char *text, __u32 frame_bytes, struct edit *edit, struct error *err)
{
	__u64 main_rate = edit->classes[edit->first].rate;
	char *end;
	double factor = 1 + strtod(text, &end) / 100;

	if (!strchr("+-", *text) || strcmp(end, "%") != 0 || !isfinite(factor) || factor <= 0)
		return error_set(err, -EINVAL, "'%s' is not a change like +5%% or -20%%", text);
	if (factor != 1 && main_rate && scaled(main_rate, factor, 1) == main_rate)
		return error_set(err, -ERANGE, "%s of %llu is too little to change a whole number",
				 text, main_rate);
	if (edit->limit->has_shares && !edit->first)
		edit->count = edit->limit->nr_classes;
	for (struct rate_class *cls = edit->classes + edit->first;
	     cls < edit->classes + edit->first + edit->count; cls++) {
		cls->rate = scaled(cls->rate, factor, 1);
		cls->burst = scaled(cls->burst, factor,
				    edit->limit->count == COUNT_BYTES ? frame_bytes : 1);
	}
	/* Each was rounded by itself. */
	if (edit->count > 1)
		guarantees_trim(edit->limit, edit->classes);
	return 0;
}

static int check_unit(const struct limit *limit, bool is_size, struct error *err)
{
	if (is_size && limit->count != COUNT_BYTES)
		return error_set(err, -EINVAL, "that is a size, and limit %s counts %s",
				 limit->name, count_names[limit->count]);
	return 0;
}

/* With no burst, a new rate would pass nothing. */
static void grant_default_burst(__u32 frame_bytes, struct edit *edit)
{
	struct limit limit = *edit->limit;

	for (int i = 0; i < limit.nr_classes; i++) {
		limit.classes[i].rate.amount = edit->classes[i].rate;
		limit.classes[i].burst = edit->classes[i].burst;
		limit.classes[i].has_burst = edit->classes[i].burst;
	}
	edit->classes[edit->first].burst = limit_burst(&limit, edit->first, frame_bytes);
}

static int edit_rate(const char *text, __u32 frame_bytes, struct edit *edit, struct error *err)
{
	__u32 period_ms = edit->limit->classes[edit->first].rate.period_ms;
	struct rate rate;
	bool is_size = false;

	if (strchr(text, '%'))
		return scale_classes(text, frame_bytes, edit, err);
	if (rate_parse(text, &rate, &is_size, err) || check_unit(edit->limit, is_size, err))
		return -EINVAL;
	if (limit_is_window(edit->limit) && rate.period_ms != period_ms)
		return error_set(err, -EINVAL,
				 "the window of limit %s is %s long; attach can change that",
				 edit->limit->name, duration_format(period_ms).text);
	if (rate_convert(rate, period_ms, &edit->classes[edit->first].rate))
		return error_set(err, -ERANGE,
				 "%s is not a whole number per %s, the period of limit %s; attach "
				 "can change the period",
				 text, duration_format(period_ms).text, edit->limit->name);
	grant_default_burst(frame_bytes, edit);
	return 0;
}

static int edit_burst(const char *text, __u32 frame_bytes, struct edit *edit, struct error *err)
{
	__u64 *burst = &edit->classes[edit->first].burst;
	bool is_size = false;

	if (limit_is_window(edit->limit))
		return error_set(err, -EINVAL, "limit %s is a window, which takes no burst",
				 edit->limit->name);
	if (amount_parse(text, burst, &is_size, err) || check_unit(edit->limit, is_size, err))
		return -EINVAL;
	if (edit->limit->count == COUNT_BYTES && *burst && *burst < frame_bytes)
		return error_set(err, -ERANGE, "%llu bytes is smaller than a frame of %u", *burst,
				 frame_bytes);
	return 0;
}

static struct rate rate_of(const struct edit *edit, int cls)
{
	return (struct rate){ edit->classes[cls].rate, edit->limit->classes[cls].rate.period_ms };
}

/* The shortest that takes @from to just @to. */
static struct quantity percentage_for(__u64 from, __u64 to)
{
	struct quantity out;

	for (int digits = 0; digits < DBL_DIG; digits++) {
		double factor;

		snprintf(out.text, sizeof(out.text), "%+.*f%%", digits, 100.0 * to / from - 100);
		factor = 1 + strtod(out.text, NULL) / 100;
		if (factor > 0 && scaled(from, factor, 1) == to)
			break;
	}
	return out;
}

/* What a policy could not say either. */
static int check_rate(const struct edit *edit, __u32 frame_bytes, struct error *err)
{
	const struct limit *limit = edit->limit;
	bool bytes = limit->count == COUNT_BYTES;
	__u64 rate = edit->classes[edit->first].rate;
	struct edit copy = *edit;

	if (limit_is_window(limit) && bytes && rate && rate < frame_bytes)
		return error_set(err, -ERANGE, "%llu bytes is smaller than a frame of %u", rate,
				 frame_bytes);
	if (!guarantees_trim(limit, copy.classes))
		return 0;
	error_set(err, -ERANGE,
		  "the guarantees would add up to more than the cap of %s; lower them first with "
		  "--tier",
		  rate_format(rate_of(edit, 0), bytes).text);
	if (edit->first || !rate || rate >= edit->former_rate)
		return -ERANGE;
	return error_set(err, -ERANGE, "%s, or scale them along with it: --rate %s", err->text,
			 percentage_for(edit->former_rate, rate).text);
}

static int edit_classes(const struct args *args, __u32 frame_bytes, struct edit *edit,
			struct error *err)
{
	bool open = edit->limit->count == COUNT_OPEN_CONNECTIONS;
	int ret = 0;

	if (open ? args->limit.rate || args->limit.burst : !!args->limit.max)
		return error_set(err, -EINVAL, "limit %s takes %s", edit->limit->name,
				 open ? "--max" : "--rate and --burst");
	if (args->limit.max && edit_burst(args->limit.max, frame_bytes, edit, err))
		return error_wrap(err, -EINVAL, "--max");
	if (args->limit.rate && edit_rate(args->limit.rate, frame_bytes, edit, err))
		return error_wrap(err, -EINVAL, "--rate");
	if (args->limit.burst && edit_burst(args->limit.burst, frame_bytes, edit, err))
		return error_wrap(err, -EINVAL, "--burst");
	for (int i = edit->first; !ret && i < edit->first + edit->count; i++)
		ret = limit_check_class(edit->limit, rate_of(edit, i), edit->classes[i].burst, err);
	if (!ret && args->limit.rate && check_rate(edit, frame_bytes, err))
		return error_wrap(err, -ERANGE, "--rate");
	return ret;
}

static void print_bytes(FILE *out, const char *label, const void *bytes, size_t count)
{
	fprintf(out, " %s", label);
	for (size_t i = 0; i < count; i++)
		fprintf(out, " %u", ((const __u8 *)bytes)[i]);
}

/* Free the result. */
static char *bpftool_command(const struct instance *inst, const struct edit *edit, __u32 key)
{
	char *text;
	size_t len;
	FILE *out = must(open_memstream(&text, &len));

	fputs("bpftool map update pinned ", out);
	for (const char *c = inst->pins.directory; *c; c++) {
		if (strchr(" \t!\"#$&'()*;<>?[\\]`{|}~", *c))
			fputc('\\', out);
		fputc(*c, out);
	}
	fprintf(out, "/" PIN_LIMITS "/%s", edit->limit->name);
	print_bytes(out, "key", &key, sizeof(key));
	print_bytes(out, "value", &edit->classes[key], sizeof(struct rate_class));
	fclose(out);
	return text;
}

static void print_class(const struct instance *inst, const struct edit *edit, int cls)
{
	const struct limit *limit = edit->limit;

	printf("%s: %s%s%s: ", inst->iface.name, limit->name, cls ? "/" : "",
	       cls ? limit->classes[cls].name : "");
	if (limit->count == COUNT_OPEN_CONNECTIONS) {
		printf("max %llu\n", edit->classes[cls].burst);
		return;
	}
	printf("%s %s", cls && limit->has_shares ? "guarantee" : "rate",
	       rate_format(rate_of(edit, cls), limit->count == COUNT_BYTES).text);
	if (!limit_is_window(limit))
		printf(", burst %llu", edit->classes[cls].burst);
	putchar('\n');
}

static void report(const struct args *args, const struct instance *inst, const struct edit *edit)
{
	const struct rate_class *main_class = &edit->classes[edit->first];
	json_t *commands = json_array();

	for (int i = edit->first; i < edit->first + edit->count; i++) {
		char *command = bpftool_command(inst, edit, i);

		if (args->json)
			json_array_append_new(commands, json_string(command));
		else if (args->print_bpftool)
			puts(command);
		else
			print_class(inst, edit, i);
		free(command);
	}
	if (args->json)
		print_json(json_pack("{ss ss ss* sI sI sb sO}", "interface", inst->iface.name,
				     "name", edit->limit->name, "tier", args->tier, "rate",
				     main_class->rate, "burst", main_class->burst, "changed",
				     edit->changed, "bpftool", commands));
	json_decref(commands);
}

static int find_class(const struct limit *limit, const char *name, struct error *err)
{
	const char *names[MAX_CLASSES] = {};

	if (limit->nr_classes == 1)
		return error_set(err, -ENOENT, "limit %s has no tiers or shares", limit->name);
	for (int i = 1; i < limit->nr_classes; i++) {
		names[i - 1] = limit->classes[i].name;
		if (!strcmp(name, limit->classes[i].name))
			return i;
	}
	return error_set(
		err, -ENOENT, "limit %s has no %s named \"%.64s\"; %s", limit->name,
		limit->has_shares ? "share" : "tier", name,
		nearest_hint((struct words){ names, limit->nr_classes - 1, sizeof(*names) }, name)
			.text);
}

static int find_limit(const struct policy *policy, const char *name, struct error *err)
{
	for (int i = 0; i < policy->watch.rule_count; i++)
		if (!strcmp(name, policy->watch.rules[i].name))
			return error_set(err, -EINVAL,
					 "%s is a rule of \"watch\", not a limit; change it in the "
					 "policy, and reload",
					 name);
	return policy_find_limit(policy, name, err);
}

static int make_edit(const struct args *args, const struct instance *inst, struct edit *edit,
		     struct error *err)
{
	const struct generation *gen = inst->gen;
	struct rate_class former[MAX_CLASSES];
	int ret = 0;

	edit->index = find_limit(gen->policy, args->operands[1], err);
	if (edit->index < 0)
		return edit->index;
	edit->limit = &gen->policy->limits[edit->index];
	edit->first = args->tier ? find_class(edit->limit, args->tier, err) : 0;
	if (edit->first < 0)
		return edit->first;
	for (int i = 0; !ret && i < edit->limit->nr_classes; i++) {
		ret = rate_class_read_effective(gen, edit->index, i, &edit->classes[i], err);
		if (limit_is_window(edit->limit))
			edit->classes[i].burst = 0;
	}
	if (ret)
		return ret;
	memcpy(former, edit->classes, sizeof(former));
	edit->former_rate = former[edit->first].rate;
	ret = edit_classes(args, inst->iface.frame_bytes, edit, err);
	edit->misused = ret;
	edit->changed = !args->print_bpftool && memcmp(former, edit->classes, sizeof(former)) != 0;
	for (int i = edit->first; !ret && !args->print_bpftool && i < edit->first + edit->count;
	     i++)
		ret = rate_class_write(gen, edit->index, i, &edit->classes[i], err);
	return ret;
}

static int set(const struct args *args, struct instance *inst, struct error *err)
{
	struct edit edit = { .count = 1 };
	int ret = args->print_bpftool ? 0 : instance_lock_current(inst, LOCK_WAIT_MS, err);

	ret = ret ?: make_edit(args, inst, &edit, err);
	instance_unlock(inst);
	if (!ret)
		report(args, inst, &edit);
	return edit.misused ? misuse(err) : ret;
}

int set_command(const struct args *args)
{
	if (args->limit.rate || args->limit.burst || args->limit.max)
		return with_instance(args, args->operands[0], set);
	return misusef("set needs --rate or --burst, or --max");
}
