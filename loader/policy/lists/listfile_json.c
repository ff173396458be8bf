/* Lists in JSON, as a stream. Each object is a record, and so is each item of an array. */
#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#include "base/util.h"
#include "policy/lists/listfile.h"

#define MAX_DEPTH 64
/* A longer object or array is read in pieces. */
#define MAX_CELLS 256
#define PATH_SIZE 192
#define TEXT_SIZE 128

/* The first entry of one family that lies under an object or array. */
struct yield {
	char name[PATH_SIZE];
	struct range range;
	bool present;
	bool listed; /* it is in an array, or has others beside it */
};

struct frame {
	char path[PATH_SIZE]; /* the keys that lead here, joined by dots */
	char key[TEXT_SIZE];  /* of the member being read */
	bool array, wanted;
	bool in_record; /* within an array, or within one of several documents */
	bool pieces;	/* it has outgrown its cells */
	bool keyed;	/* the key is an entry */
	size_t found;	/* how many entries there were when it opened */
	struct yield yields[2];
	size_t count;
	struct cell cells[MAX_CELLS];
	struct {
		size_t line;
		char name[PATH_SIZE], text[TEXT_SIZE];
	} store[MAX_CELLS];
};

struct json_walk {
	struct listfile *file;
	struct error *err;
	int ret, depth;
	size_t line, documents;
	struct frame frames[MAX_DEPTH + 1]; /* the first stands for the file */
};

/* `field` is a key, or the last few keys of a path. */
static bool is_chosen(const struct json_walk *walk, const char *path)
{
	const char *field = walk->file->field;
	size_t len = strlen(path), tail = field ? strlen(field) : 0;

	return !field || (tail <= len && !strcasecmp(path + len - tail, field) &&
			  (tail == len || path[len - tail - 1] == '.'));
}

/* A path that is too long loses its start. */
static void join(char path[PATH_SIZE], const char *outer, const char *key)
{
	size_t len = strlen(outer), room = PATH_SIZE - 2 - strlen(key);

	path = stpcpy(path, outer + len - MIN(len, room));
	if (len && *key)
		*path++ = '.';
	memcpy(path, key, strlen(key) + 1);
}

static void copy_text(char out[TEXT_SIZE], const unsigned char *text, size_t len)
{
	for (; len && *text == ' '; len--)
		text++;
	while (len && text[len - 1] == ' ')
		len--;
	len = MIN(len, TEXT_SIZE - 1);
	for (size_t i = 0; i < len; i++)
		out[i] = (char)(text[i] ?: '?');
	out[len] = '\0';
}

static int refuse_both(const struct yield *a, const struct yield *b, struct error *err)
{
	struct quantity texts[] = { range_format(&a->range), range_format(&b->range) };
	struct cell cells[] = { { a->name, texts[0].text, .wanted = true, .kind = CELL_ENTRY },
				{ b->name, texts[1].text, .wanted = true, .kind = CELL_ENTRY } };

	return record_refuse(&(struct record){ RECORD_JSON, cells, 2 }, err);
}

/*
 * Lists may stand side by side in an object, and so may the entries of a dictionary. A record's one
 * entry stands alone, as does one party to a connection.
 */
static int add_yield(struct json_walk *walk, struct frame *frame, const struct yield *yield,
		     bool party)
{
	struct yield *known = &frame->yields[yield->range.ipv6];
	bool lists = known->listed && yield->listed;

	if (!known->present) {
		*known = *yield;
		known->listed |= frame->array;
		return 0;
	}
	if (frame->array || (lists && !party) ||
	    (!known->listed && !yield->listed &&
	     !address_compare(known->range.first, yield->range.first) &&
	     !address_compare(known->range.last, yield->range.last)))
		return 0;
	if (party || frame->in_record || range_overlaps(&known->range, &yield->range))
		return refuse_both(known, yield, walk->err);
	if (!walk->file->field)
		record_warn(walk->file,
			    &(struct cell){ yield->name, range_format(&yield->range).text },
			    "read as an entry too");
	return 0;
}

/* Whether the last of @found holds all from @first on. */
static bool covers_all(const struct ranges *found, size_t first)
{
	while (first < found->count &&
	       range_covers(&found->items[found->count - 1], &found->items[first]))
		first++;
	return first == found->count;
}

static int read_record(struct json_walk *walk, struct frame *frame, struct record record)
{
	const struct cell *first = record_first(&record);
	struct listfile *file = walk->file;
	size_t found = file->found.count;
	enum sense sense = SENSE_NONE;
	int ret;

	for (size_t i = 0; i < record.count; i++) {
		const struct cell *cell = &record.cells[i];

		/* Prose and URLs may mention an address without listing it. */
		if (!first && cell->wanted && cell->kind == CELL_MENTION &&
		    isdigit((unsigned char)*cell->text)) {
			file->line = frame->store[cell - frame->cells].line;
			return cell_add(file, cell, walk->err);
		}
		sense = sense ?: first ? sense_of(cell->text) : SENSE_NONE;
	}
	if (!first)
		return 0;
	file->line = frame->store[first - frame->cells].line;
	if (!file->field && !strncmp(frame->path, "nftables.rule", strlen("nftables.rule")))
		return error_set(
			walk->err, -EINVAL,
			"%.48s is part of a rule; export one set, with \"nft -j list set\"",
			first->text);
	ret = sense_note(file, sense, walk->err) ?: record_read(file, &record, first, walk->err);
	/* What is nested in a range describes it, as a list of its prefixes does. */
	if (!ret && file->paired && frame->in_record && !frame->array && !frame->pieces &&
	    file->found.count == found + 1 && covers_all(&file->found, frame->found)) {
		file->found.items[frame->found] = file->found.items[found];
		found = frame->found;
		file->found.count = found + 1;
		frame->yields[0].present = frame->yields[1].present = false;
	}
	/* If there are many, the first two tell enough. */
	for (size_t i = found; !ret && i < MIN(file->found.count, found + 2); i++) {
		struct yield yield = { .range = file->found.items[i], .present = true };
		const struct yield *known = &frame->yields[yield.range.ipv6];

		if (known->present && (frame->array || i > found))
			continue;
		yield.listed = record.kind == RECORD_DICTIONARY && frame->pieces;
		join(yield.name, first->name, "");
		ret = add_yield(walk, frame, &yield, false);
	}
	return ret;
}

/* An array is a record if it is a row of a table, or the two ends of a range. */
static bool is_row(struct frame *frame)
{
	const char *key = strrchr(frame->path, '.') ?: frame->path;
	const char *range = strcasestr(key, "range");
	size_t entries = 0, bare = 0;

	for (size_t i = 0; i < frame->count; i++) {
		entries += frame->cells[i].kind >= CELL_BROKEN;
		bare += frame->cells[i].bare;
	}
	if (range && !frame->pieces && bare == 2 && frame->count == 2 &&
	    (frame[-1].array || !range[strlen("range")])) {
		join(frame->store[0].name, frame->path, "first");
		join(frame->store[1].name, frame->path, "last");
		return true;
	}
	return !frame->pieces && frame[-1].array && bare && entries <= 2;
}

static int read_cells(struct json_walk *walk, struct frame *frame)
{
	struct record record = { frame->in_record ? RECORD_JSON : RECORD_DICTIONARY, frame->cells,
				 frame->count };
	int ret = 0;

	/* Of the keys that `field` names, the outermost counts: a prefix, and not its parent's. */
	if (!frame->wanted && !frame->array && !frame->pieces && record_first(&record)) {
		walk->file->found.count = frame->found;
		frame->yields[0].present = frame->yields[1].present = false;
	}
	if (!frame->array || is_row(frame))
		ret = read_record(walk, frame, record);
	else
		for (size_t i = 0; !ret && i < frame->count; i++)
			ret = read_record(walk, frame,
					  (struct record){ RECORD_JSON, frame->cells + i, 1 });
	frame->count = 0;
	return ret;
}

static void add_cell(struct json_walk *walk, const char *key, const unsigned char *text, size_t len)
{
	struct frame *frame = &walk->frames[walk->depth];
	size_t i = frame->count++;

	frame->store[i].line = walk->line;
	join(frame->store[i].name, frame->path, key);
	copy_text(frame->store[i].text, text, len);
	frame->cells[i] = (struct cell){ frame->store[i].name, frame->store[i].text, i + 1, true,
					 frame->wanted || is_chosen(walk, frame->store[i].name) };
	cell_classify(&frame->cells[i]);
}

static int open_frame(struct json_walk *walk, bool array)
{
	struct frame *outer = &walk->frames[walk->depth], *frame = outer + 1;

	if (walk->depth == MAX_DEPTH)
		return error_set(walk->err, -EINVAL, "nested more than %d deep", MAX_DEPTH);
	walk->documents += !walk->depth++;
	join(frame->path, outer->path, outer->key);
	frame->key[0] = '\0';
	frame->array = array;
	frame->wanted = outer->wanted || is_chosen(walk, frame->path);
	frame->in_record = array || outer->in_record || walk->documents > 1;
	frame->keyed = frame->pieces = false;
	frame->yields[0].present = frame->yields[1].present = false;
	frame->found = walk->file->found.count;
	frame->count = 0;
	return 0;
}

static int close_frame(struct json_walk *walk)
{
	struct frame *frame = &walk->frames[walk->depth--], *outer = frame - 1;
	int ret = read_cells(walk, frame);

	for (struct yield *yield = frame->yields; !ret && yield < frame->yields + 2; yield++) {
		bool party;

		if (!yield->present || !walk->depth)
			continue;
		yield->listed |= frame->keyed;
		party = word_among(outer->key, "src dst source destination client server");
		ret = sense_note(walk->file, sense_of(outer->key), walk->err)
			      ?: add_yield(walk, outer, yield, party);
	}
	return ret ?: walk->depth ? 0 : listfile_flush(walk->file, walk->err);
}

/* A key that is an entry makes a record of itself and its value, which ends with that value. */
static int end_member(struct json_walk *walk)
{
	struct frame *frame = &walk->frames[walk->depth];

	if (frame->keyed)
		return close_frame(walk);
	frame->pieces |= frame->count == MAX_CELLS;
	return frame->count == MAX_CELLS ? read_cells(walk, frame) : 0;
}

/* The field that was meant may be neither of those that clashed. */
static void name_other_fields(const struct json_walk *walk)
{
	for (int i = 2 * walk->depth + 1; i > 1; i--) {
		const struct yield *yield = &walk->frames[i / 2].yields[i % 2];
		struct error so_far = *walk->err;
		char named[PATH_SIZE + 4];

		snprintf(named, sizeof(named), " %s (", yield->name);
		if (yield->present && *yield->name && !strstr(so_far.text, named))
			error_write(walk->err, NULL, "%s; there is also%s%s)", so_far.text, named,
				    range_format(&yield->range).text);
	}
}

static int proceed(struct json_walk *walk, int ret)
{
	if (ret == -ENOTUNIQ)
		name_other_fields(walk);
	walk->ret = ret;
	walk->file->line = ret ? walk->file->line : walk->line;
	return !ret;
}

static int on_key(void *context, const unsigned char *text, size_t len)
{
	struct json_walk *walk = context;
	char *key = walk->frames[walk->depth].key;
	struct cell cell = { "", key };
	int ret;

	copy_text(key, text, len);
	cell_classify(&cell);
	if (cell.kind < CELL_BROKEN && !(cell.kind && isdigit((unsigned char)*key)))
		return true;
	*key = '\0';
	ret = open_frame(walk, false);
	if (!ret) {
		struct frame *frame = &walk->frames[walk->depth];

		frame->keyed = frame->in_record = true;
		add_cell(walk, "key", text, len);
		strcpy(frame->key, "value");
	}
	return proceed(walk, ret);
}

static int on_string(void *context, const unsigned char *text, size_t len)
{
	struct json_walk *walk = context;

	if (!walk->depth)
		return proceed(walk,
			       error_set(walk->err, -EINVAL,
					 "invalid JSON: a value outside any object or array"));
	add_cell(walk, walk->frames[walk->depth].key, text, len);
	return proceed(walk, end_member(walk));
}

static int on_number(void *walk, const char *text, size_t len)
{
	return on_string(walk, (const unsigned char *)text, len);
}

static int on_null(void *walk)
{
	return proceed(walk, end_member(walk));
}

static int on_boolean(void *walk, int value)
{
	return on_null(walk);
}

static int on_object(void *walk)
{
	return proceed(walk, open_frame(walk, false));
}

static int on_array(void *walk)
{
	return proceed(walk, open_frame(walk, true));
}

static int on_end(void *walk)
{
	return proceed(walk, close_frame(walk) ?: end_member(walk));
}

static int parse(struct json_walk *walk, const unsigned char *text, const unsigned char *end)
{
	static const yajl_callbacks callbacks = { on_null,   on_boolean, NULL,	    NULL,
						  on_number, on_string,	 on_object, on_key,
						  on_end,    on_array,	 on_end };
	yajl_handle parser = must(yajl_alloc(&callbacks, NULL, walk));
	yajl_status status = yajl_status_ok;

	yajl_config(parser, yajl_allow_multiple_values, 1);
	/* yajl keeps no positions, so it is given a line at a time. */
	while (!status && text < end) {
		const unsigned char *newline = memchr(text, '\n', end - text);
		const unsigned char *next = newline ? newline + 1 : end;

		status = yajl_parse(parser, text, next - text);
		walk->line += newline && !status;
		text = next;
	}
	if ((status ?: yajl_complete_parse(parser)) && !walk->ret) {
		char *words = must(yajl_get_error(parser, 0, NULL, 0));

		walk->file->line = walk->line;
		walk->ret = error_set(walk->err, -EINVAL, "invalid JSON: %.*s%s",
				      (int)strcspn(words, "\n"), words,
				      status ? "" : "; was the file cut short?");
		yajl_free_error(parser, (unsigned char *)words);
	}
	yajl_free(parser);
	return walk->ret ?: listfile_flush(walk->file, walk->err);
}

int listfile_read_json(struct listfile *file, const char *start, struct error *err)
{
	unsigned char *text = must(malloc(LIST_MAX_JSON_BYTES + 1));
	int len = sprintf((char *)text, "%s", start);
	int rest = gzread(file->stream, text + len, LIST_MAX_JSON_BYTES + 1 - len);
	int ret = listfile_check_stream(file, err);

	if (!ret && len + rest > LIST_MAX_JSON_BYTES)
		ret = error_set(err, -EFBIG,
				"a list in JSON may be at most %d MiB; write an address a line",
				LIST_MAX_JSON_BYTES >> 20);
	if (!ret) {
		struct json_walk *walk = must(calloc(1, sizeof(*walk)));

		walk->file = file;
		walk->err = err;
		walk->line = file->line;
		ret = parse(walk, text, text + len + rest);
		free(walk);
	}
	free(text);
	return ret;
}
