#include "service/state/state_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "service/state/durable_file.h"

#define STATE_VERSION 1
#define MAX_LINE_BYTES 4096

static struct quantity identity_format(__u64 identity)
{
	struct quantity out;

	snprintf(out.text, sizeof(out.text), "%016llx", identity);
	return out;
}

/* The lines of entry_to_json(), without building an object for each: the loop waits for this. */
static void write_entries(FILE *file, const struct dynset_changes *watch, struct moment now)
{
	struct dynset_entry last = {};
	char *kind = NULL;

	for (size_t i = 0; i < dynset_changes_count(watch); i++) {
		struct dynset_entry entry = dynset_changes_at(watch, i);

		if (!kind || !entry_same_kind(&entry, &last)) {
			json_t *fields = record_of_kind(&entry);

			free(kind);
			kind = must(json_dumps(fields, JSON_COMPACT | JSON_EMBED));
			json_decref(fields);
			last = entry;
		}
		fprintf(file, "{\"address\":\"%s\",", prefix_format(&entry.prefix).text);
		if (entry.until_ns == FOREVER)
			fprintf(file, "\"until\":null,%s}\n", kind);
		else
			fprintf(file, "\"until\":\"%s\",%s}\n", record_expiry(&entry, now).text,
				kind);
	}
	free(kind);
}

struct state_contents {
	__u64 identity;
	const struct dynset_changes *watch;
	struct moment now;
};

static void write_contents(FILE *file, const void *context)
{
	const struct state_contents *it = context;

	fprintf(file, "{\"version\":%d,\"identity\":\"%s\",\"saved\":\"%s\",\"count\":%zu}\n",
		STATE_VERSION, identity_format(it->identity).text,
		timestamp_format(it->now.wall_ns).text, dynset_changes_count(it->watch));
	write_entries(file, it->watch, it->now);
}

int state_file_write(const char *path, __u64 identity, const struct dynset_changes *watch,
		     struct moment now, struct error *err)
{
	return durable_file_write(path, write_contents,
				  &(struct state_contents){ identity, watch, now }, err);
}

struct state_reader {
	FILE *file;
	int line;
	json_t *record; /* the last line; NULL at the end of the file */
};

static int next_record(struct state_reader *reading, struct error *err)
{
	char line[MAX_LINE_BYTES];
	const char *text;

	json_decref(reading->record);
	reading->record = NULL;
	do {
		reading->line++;
		if (!fgets(line, sizeof(line), reading->file))
			return ferror(reading->file) ? error_system(err, -errno, "cannot read") : 0;
		text = strncmp(line, "\xef\xbb\xbf", 3) ? line : line + 3;
	} while (*text && !text[strspn(text, " \t\r\n")]);
	reading->record = json_loads(text, 0, NULL);
	return json_is_object(reading->record) ? 0 : error_set(err, -EINVAL, "not a line of JSON");
}

/* Returns how many entries follow, or -EEXIST if they are those of @identity. */
static int read_header(json_t *header, __u64 identity, struct moment *now, struct error *err)
{
	json_int_t version = json_integer_value(json_object_get(header, "version")), count;
	const char *writer, *saved;
	__u64 saved_ns;

	if (version > STATE_VERSION)
		return error_set(err, -EPROTO, "version %lld is from a newer xdplimit", version);
	if (version < 1 ||
	    json_unpack(header, "{ss ss sI}", "identity", &writer, "saved", &saved, "count",
			&count) ||
	    !timestamp_parse(saved, &saved_ns) || count < 0 || count > MAX_DYNSET_ENTRIES)
		return error_set(err, -EINVAL, "not the start of a state file");
	/* A clock that is not yet set, early in a boot, must not make minutes into decades. */
	now->wall_ns = MAX(now->wall_ns, saved_ns);
	return strcmp(writer, identity_format(identity).text) ? (int)count : -EEXIST;
}

static int read_entries(struct state_reader *reading, __u64 identity, struct moment *now,
			struct dynset_entries *entries, struct error *err)
{
	int count = next_record(reading, err) ?: read_header(reading->record, identity, now, err);
	int ret;

	if (count < 0)
		return count == -EEXIST ? 0 : count;
	entries->items = must(calloc(count + 1, sizeof(*entries->items)));
	while (!(ret = next_record(reading, err)) && reading->record &&
	       (int)entries->count < count) {
		ret = entry_from_json(reading->record, *now, &entries->items[entries->count++],
				      err);
		if (ret)
			return ret;
	}
	if (!ret && (reading->record || (int)entries->count < count))
		return error_set(err, -EINVAL,
				 "the first line promises %d entries, and there are %s", count,
				 reading->record ? "more" : "fewer");
	return ret;
}

int state_file_read(const char *path, __u64 identity, struct moment *now,
		    struct dynset_entries *entries, struct error *err)
{
	/* Without O_NONBLOCK, a FIFO in its place would hold the service up for good. */
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), ret;
	struct state_reader reading = {};

	*entries = (struct dynset_entries){};
	if (fd < 0)
		return errno == ENOENT || errno == ENOTDIR
			       ? 0
			       : error_system(err, -errno, "cannot open %s", path);
	reading.file = must(fdopen(fd, "r"));
	ret = read_entries(&reading, identity, now, entries, err);
	json_decref(reading.record);
	fclose(reading.file);
	if (!ret)
		return 0;
	entries->count = 0;
	return error_wrap(err, ret, "%s:%d", path, reading.line);
}
