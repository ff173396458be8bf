/* `attacks` reads only the store, so it needs no service, and no interface that still exists. */
#include "commands/attacks/attacks.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "commands/replay/replay_output.h"
#include "service/attacks/store.h"

/* A service that lives has written an attack's end by so long after it. */
#define LATE_NS (3 * RECORD_SAVE_NS)

struct attack_listing {
	json_t *summaries, *rows;
	int status;
};

static struct history_path store_of(const struct args *args, const char *ifname)
{
	return history_path(args->state_dir, ifname, ATTACK_STORE_SUFFIX);
}

/* Joined interfaces share a service, which keeps their attacks under one of their names. */
static struct quantity owner_of(const struct args *args, const char *ifname)
{
	struct error ignored; /* with no limiter, nothing is joined */
	struct quantity owner;
	struct instance inst;

	snprintf(owner.text, sizeof(owner.text), "%s", ifname);
	if (!access(store_of(args, ifname).text, F_OK))
		return owner;
	if (!instance_open_as(args->pin_root, ifname, INSTANCE_UNTOUCHED, &inst, &ignored)) {
		for_each_joined(place, &inst.joined)
			if (!access(store_of(args, inst.joined.ifaces[place].name).text, F_OK))
				snprintf(owner.text, sizeof(owner.text), "%s",
					 inst.joined.ifaces[place].name);
	}
	instance_close(&inst);
	return owner;
}

/* An attack that its service left open must not seem to go on for ever. */
static int read_attack(const char *store, __u64 id, struct attack_record *record, struct error *err)
{
	int ret = attack_store_read(store, id, record, err);

	if (!ret && !record->has_ended &&
	    time_ns(CLOCK_REALTIME) > record->last_ns + record->quiet_ms * NS_PER_MS + LATE_NS) {
		record->is_interrupted = attack_may_go_on(record);
		attack_end(record);
	}
	return ret;
}

static json_t *with_interface(json_t *attack, const char *ifname)
{
	json_t *json = json_pack("{ss}", "interface", ifname);

	json_object_update_new(json, attack);
	return json;
}

static json_t *row_of(const struct attack_record *record, const char *ifname)
{
	json_t *row = with_interface(attack_summary_json(record), ifname);

	json_object_set_new(row, "began", json_string(attack_time(record->began_ns).text));
	json_object_set_new(row, "lasted",
			    json_sprintf("%s%s", attack_duration(record).text,
					 record->has_ended ? "" : " so far"));
	return row;
}

static void list_interface(const struct args *args, const char *ifname,
			   struct attack_listing *listing)
{
	struct history_path store = store_of(args, ifname);
	struct attack_record record;
	struct stored_attacks list;
	struct error err;

	if (attack_store_list(store.text, &list, &err))
		listing->status = fail(&err);
	for (size_t i = 0; i < list.count; i++) {
		int ret = read_attack(store.text, list.items[i].id, &record, &err);

		/* The service may have pruned it since it was listed. */
		if (ret && ret != -ENOENT)
			notice("warning: %s; it is left out", err.text);
		if (ret)
			continue;
		json_array_append_new(listing->summaries,
				      with_interface(attack_summary_json(&record), ifname));
		json_array_append_new(listing->rows, row_of(&record, ifname));
	}
	free(list.items);
}

static void list_all(const struct args *args, struct attack_listing *listing)
{
	const char *directory = history_directory(args->state_dir);
	struct dirent **entries = NULL;
	int count = scandir(directory, &entries, NULL, alphasort);
	struct error err;

	if (count < 0 && errno != ENOENT) {
		error_system(&err, -errno, "cannot read %s", directory);
		listing->status = fail(&err);
	}
	for (int i = 0; i < count; i++) {
		char *name = entries[i]->d_name, *suffix = strrchr(name, '.');

		if (suffix && !strcmp(suffix, ATTACK_STORE_SUFFIX)) {
			*suffix = '\0';
			if (is_interface_name(name))
				list_interface(args, name, listing);
		}
		free(entries[i]);
	}
	free(entries);
}

static void print_rows(const struct args *args, json_t *rows)
{
	struct table table = { .columns = { { "interface", { "interface" } },
					    { "id", { "id" } },
					    { "began", { "began" } },
					    { "lasted", { "lasted" } },
					    { "peak_per_second", { "peak/s" } },
					    { "refused", { "refused" } },
					    { "description", { "description" } } },
			       .rows = rows,
			       .row_count = json_array_size(rows) };

	if (args->operand_count)
		table_drop_column(&table, "interface");
	if (table.row_count)
		table_print(&table);
	else
		printf("No attack%s%s is recorded in %s.\n", args->operand_count ? " on " : "",
		       args->operand_count ? args->operands[0] : "",
		       history_directory(args->state_dir));
}

static int list(const struct args *args)
{
	struct attack_listing listing = { json_array(), json_array() };
	bool has_news;

	if (args->operand_count)
		list_interface(args, owner_of(args, args->operands[0]).text, &listing);
	else
		list_all(args, &listing);
	has_news = !listing.status || json_array_size(listing.rows);
	if (has_news && args->json)
		print_json(json_pack("{sO}", "attacks", listing.summaries));
	else if (has_news)
		print_rows(args, listing.rows);
	json_decref(listing.summaries);
	json_decref(listing.rows);
	return listing.status;
}

static int show(const struct args *args)
{
	struct quantity owner = owner_of(args, args->operands[0]);
	const char *ifname = owner.text;
	struct attack_record record;
	struct error err;
	__u64 id;
	int ret;

	if (!digits_parse(args->operands[1], MAX_ATTACK_ID, &id))
		return misusef("\"%.64s\" is not an attack's ID; 'xdplimit attacks %s' lists them",
			       args->operands[1], ifname);
	ret = read_attack(store_of(args, ifname).text, id, &record, &err);
	if (ret == -ENOENT)
		error_set(&err, ret, "no attack %llu on %s is recorded in %s", id, ifname,
			  history_directory(args->state_dir));
	if (!ret && args->html)
		ret = html_check_path(args->html, &err);
	if (!ret && args->html)
		ret = attack_write_page(&record, ifname, args->html, &err);
	if (ret)
		return fail(&err);
	if (args->json)
		print_json(with_interface(attack_to_json(&record), ifname));
	else
		attack_print(&record, ifname);
	return EXIT_SUCCESS;
}

/* A slip of the finger must not read as a quiet night. */
static int check_names(const struct args *args, struct error *err)
{
	const char *ifname = args->operands[0];

	if (args->state_dir && access(args->state_dir, F_OK))
		return error_system(err, -errno, "cannot read %s", args->state_dir);
	if (ifname && !if_nametoindex(ifname) && access(store_of(args, ifname).text, F_OK) &&
	    errno == ENOENT)
		return error_set(err, -ENODEV,
				 "%s is not an interface, and no attack on it is recorded in %s",
				 ifname, history_directory(args->state_dir));
	return 0;
}

int attacks_command(const struct args *args)
{
	struct error err;

	if (args->operand_count && !is_interface_name(args->operands[0]))
		return misusef("\"%.64s\" cannot be the name of an interface", args->operands[0]);
	if (args->html && args->operand_count < 2)
		return misusef("--html is for one attack: xdplimit attacks IF ID --html FILE");
	if (check_names(args, &err))
		return fail(&err);
	return args->operand_count < 2 ? list(args) : show(args);
}

void attacks_print_last(const struct args *args, const char *ifname)
{
	struct history_path store = store_of(args, owner_of(args, ifname).text);
	struct error ignored; /* this is only a hint, and `attacks` says what is wrong */
	struct attack_record record;
	struct stored_attacks list;

	attack_store_list(store.text, &list, &ignored);
	attack_store_sort_by_age(&list);
	if (list.count && !read_attack(store.text, list.items->id, &record, &ignored))
		printf("# The last attack began at %s, and %s %s:\n#   %s\n"
		       "# See 'xdplimit attacks %s %llu'.\n",
		       attack_time(record.began_ns).text,
		       record.has_ended ? "lasted" : "has so far lasted",
		       attack_duration(&record).text, attack_description(&record), ifname,
		       record.id);
	free(list.items);
}
