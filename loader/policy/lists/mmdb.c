/* The networks of some countries or autonomous systems, from a MaxMind DB file. */
#include <errno.h>
#include <maxminddb.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "policy/lists/lists.h"
#include "policy/lists/ranges.h"

/* Where an IPv6 database keeps IPv4: under ::/96. */
#define IPV4_DEPTH 96
#define CACHE_SLOTS (1 << 16)
#define MAX_NAMED 8

/* Where GeoLite2 and DB-IP, IPinfo, and others keep each. The first that a record has counts. */
static const char *const country_paths[][3] = {
	{ "country", "iso_code" }, { "country_code" }, { "country" }, {}
};
static const char *const asn_paths[][3] = {
	{ "autonomous_system_number" }, { "asn" }, { "traits", "autonomous_system_number" }, {}
};

/* A country, as its two letters, or an ASN. */
struct selector {
	__u32 value;
	bool matched;
};

struct mmdb_walk {
	MMDB_s db;
	const struct list_sink *sink;
	bool countries, has_values;
	struct selector *selectors; /* sorted */
	size_t count;
	__u64 steps;
	__u32 ipv4_node;
	struct range run; /* neighbours that have not been given to the sink yet */
	bool running;
	struct {
		__u32 offset; /* plus one */
		bool selected;
	} cache[CACHE_SLOTS]; /* many networks share a record */
};

static int damaged(const char *cause, struct error *err)
{
	return error_set(err, -EINVAL, "the database is damaged: %s", cause);
}

static int compare(const void *left, const void *right)
{
	const struct selector *a = left, *b = right;

	return (a->value > b->value) - (a->value < b->value);
}

static __u32 country_value(const char *letters)
{
	return (letters[0] & 0x5f) << 8 | (letters[1] & 0x5f);
}

/* 0 if it is not of the kind that is sought. */
static __u32 value_of(const MMDB_entry_data_s *data, bool country)
{
	char text[16];
	__u64 asn;

	if (data->type == MMDB_DATA_TYPE_UTF8_STRING && data->data_size < sizeof(text)) {
		snprintf(text, sizeof(text), "%.*s", (int)data->data_size, data->utf8_string);
		if (country)
			return strlen(text) == 2 ? country_value(text) : 0;
		return digits_parse(text + (strncasecmp(text, "AS", 2) ? 0 : 2), UINT32_MAX, &asn)
			       ? asn
			       : 0;
	}
	if (country)
		return 0;
	return data->type == MMDB_DATA_TYPE_UINT16   ? data->uint16
	       : data->type == MMDB_DATA_TYPE_UINT64 ? data->uint64
	       : data->type == MMDB_DATA_TYPE_UINT32 || data->type == MMDB_DATA_TYPE_INT32
		       ? data->uint32
		       : 0;
}

/* Returns 1 if it is, 0 if not, or an error. */
static int is_selected(struct mmdb_walk *walk, MMDB_entry_s entry, struct error *err)
{
	const char *const(*path)[3] = walk->countries ? country_paths : asn_paths;
	typeof(*walk->cache) *slot = &walk->cache[entry.offset % CACHE_SLOTS];
	struct selector key = {}, *found;

	if (slot->offset == entry.offset + 1)
		return slot->selected;
	for (; !key.value && **path; path++) {
		MMDB_entry_data_s data;
		int status = MMDB_aget_value(&entry, &data, *path);

		if (status && status != MMDB_LOOKUP_PATH_DOES_NOT_MATCH_DATA_ERROR)
			return damaged(MMDB_strerror(status), err);
		if (!status && data.has_data)
			key.value = value_of(&data, walk->countries);
	}
	walk->has_values |= key.value != 0;
	found = bsearch(&key, walk->selectors, walk->count, sizeof(key), compare);
	if (found)
		found->matched = true;
	slot->offset = entry.offset + 1;
	return slot->selected = found;
}

static int end_run(struct mmdb_walk *walk, struct error *err)
{
	return walk->running ? walk->sink->add(walk->sink->context, &walk->run, err) : 0;
}

static int add_network(struct mmdb_walk *walk, struct prefix network, struct error *err)
{
	struct range range = prefix_range(&network);
	int ret = 0;

	if (walk->running && walk->run.ipv6 == range.ipv6 &&
	    address_number(walk->run.last) + 1 == address_number(range.first))
		range.first = walk->run.first;
	else
		ret = end_run(walk, err);
	walk->run = range;
	walk->running = true;
	return ret;
}

/* NOLINTNEXTLINE(misc-no-recursion): an address has at most 128 bits. */
static int walk_node(struct mmdb_walk *walk, __u32 number, struct prefix at, struct error *err)
{
	MMDB_search_node_s node;
	int status, ret = 0;

	if (at.ipv6 && at.length == IPV4_DEPTH && !address_number(at.address)) {
		walk->ipv4_node = number;
		at = (struct prefix){};
	} else if (at.ipv6 && number && number == walk->ipv4_node) {
		return 0; /* ::ffff:0:0/96, 2001::/32 and 2002::/16 lead to IPv4 again */
	}
	/* Writers may share equal subtrees, so a node can be met more than once, within reason. */
	if (at.length == (at.ipv6 ? 128 : 32) ||
	    ++walk->steps > 16ULL * walk->db.metadata.node_count + MAX_LIST_ENTRIES)
		return damaged("its tree has a loop", err);
	status = MMDB_read_node(&walk->db, number, &node);
	if (status)
		return damaged(MMDB_strerror(status), err);
	for (int right = 0; !ret && right < 2; right++) {
		int type = right ? node.right_record_type : node.left_record_type;
		u128 first = address_number(at.address) | (u128)right << (127 - at.length);
		struct prefix half = { number_address(first), at.length + 1, at.ipv6 };

		if (type == MMDB_RECORD_TYPE_SEARCH_NODE) {
			ret = walk_node(walk, right ? node.right_record : node.left_record, half,
					err);
		} else if (type == MMDB_RECORD_TYPE_DATA) {
			ret = is_selected(walk,
					  right ? node.right_record_entry : node.left_record_entry,
					  err);
			ret = ret > 0 ? add_network(walk, half, err) : ret;
		} else if (type != MMDB_RECORD_TYPE_EMPTY) {
			ret = damaged("its tree points outside the file", err);
		}
	}
	return ret;
}

static void select_from(struct mmdb_walk *walk, const struct group *group)
{
	size_t count = group->country_count + group->asn_count;
	struct selector *all = must(calloc(count + 1, sizeof(*all)));

	walk->countries = group->country_count;
	for (size_t i = 0; i < count; i++)
		all[i].value =
			walk->countries ? country_value(group->countries[i]) : group->asns[i];
	qsort(all, count, sizeof(*all), compare);
	for (size_t i = 0; i < count; i++)
		if (!i || all[i].value != all[i - 1].value)
			all[walk->count++] = all[i];
	walk->selectors = all;
}

static int report_unmatched(const struct mmdb_walk *walk, const struct group *group,
			    struct error *err)
{
	char names[MAX_NAMED * sizeof(", AS4294967295")] = "";
	size_t len = 0, missing = 0;

	if (!walk->has_values)
		return error_set(err, -ENODATA, "this database, of type \"%.64s\", holds no %s",
				 walk->db.metadata.database_type,
				 walk->countries ? "countries" : "AS numbers");
	for (const struct selector *one = walk->selectors; one < walk->selectors + walk->count;
	     one++) {
		if (one->matched || missing++ >= MAX_NAMED)
			continue;
		len += sprintf(names + len, "%s", len ? ", " : "");
		len += walk->countries
			       ? sprintf(names + len, "%c%c", one->value >> 8, one->value & 0xff)
			       : sprintf(names + len, "AS%u", one->value);
	}
	error_write(err, NULL, "no network is in %s%s%s", names,
		    missing > MAX_NAMED ? " and others" : "",
		    strstr(names, "UK") ? "; the United Kingdom is GB" : "");
	if (missing == walk->count)
		return -ENODATA;
	if (missing) {
		error_wrap(err, 0, "warning: %s", group->mmdb);
		walk->sink->note(walk->sink->context, err->text);
	}
	return 0;
}

int mmdb_read(const struct group *group, const struct list_sink *sink, struct error *err)
{
	struct stat file;
	struct mmdb_walk *walk;
	int ret;

	if (stat(group->mmdb, &file) || access(group->mmdb, R_OK))
		return error_system(err, -errno, "%s", group->mmdb);
	walk = must(calloc(1, sizeof(*walk)));
	walk->sink = sink;
	/* Opening a FIFO would wait for a writer. */
	if (!S_ISREG(file.st_mode) || MMDB_open(group->mmdb, MMDB_MODE_MMAP, &walk->db)) {
		free(walk);
		return error_set(
			err, -EINVAL,
			"%s: not a MaxMind DB file; is it still packed, or was it cut short?",
			group->mmdb);
	}
	select_from(walk, group);
	ret = walk_node(walk, 0, (struct prefix){ .ipv6 = walk->db.metadata.ip_version == 6 }, err);
	if (!ret)
		ret = end_run(walk, err);
	if (!ret)
		ret = report_unmatched(walk, group, err);
	MMDB_close(&walk->db);
	free(walk->selectors);
	free(walk);
	return ret ? error_wrap(err, ret, "%s", group->mmdb) : 0;
}
