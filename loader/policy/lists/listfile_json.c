/* Lists in JSON, as a stream. Each object is a record, and so is each item of an array. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/json_scan.h"
#include "base/util.h"
#include "policy/lists/listfile.h"

#define MAX_DEPTH 64
/* A longer object or array is read in pieces. */
#define MAX_CELLS 256
#define TEXT_SIZE 128

struct frame {
	char path[LIST_NAME_SIZE]; /* the keys that lead here, joined by dots */
	char key[TEXT_SIZE];	   /* of the member being read */
	bool array, pieces;
	bool chosen;  /* `field` names it, or what it is in */
	bool keyed;   /* it stands for a member whose key is an entry */
	size_t found; /* how many entries there were when it opened */
	size_t count;
	struct cell cells[MAX_CELLS];
	struct {
		size_t line;
		char name[LIST_NAME_SIZE], text[TEXT_SIZE];
	} store[MAX_CELLS];
};

struct json_walk {
	struct listfile *file;
	struct error *err;
	int ret, depth;
	const char *text;
	size_t offset, line; /* of the latest token */
	struct cell latest;  /* entry */
	char latest_name[LIST_NAME_SIZE], latest_text[TEXT_SIZE];
	int shared_depth; /* of the innermost frame that holds that entry, and is still open */
	struct frame frames[MAX_DEPTH + 1]; /* the first stands for the file */
};

/* A path that is too long loses its start. */
static void make_path(char path[LIST_NAME_SIZE], const char *outer, const char *key)
{
	size_t len = strlen(outer), room = LIST_NAME_SIZE - 1 - strlen(key) - !!*key;

	path = stpcpy(path, outer + len - MIN(len, room));
	if (len && *key)
		*path++ = '.';
	memcpy(path, key, strlen(key) + 1);
}

static const char *last_key(const char *path)
{
	const char *dot = strrchr(path, '.');

	return dot ? dot + 1 : path;
}

static void copy_text(char out[TEXT_SIZE], const char *text, size_t len)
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

static void add_cell(struct json_walk *walk, const char *key, const char *text, size_t len)
{
	struct frame *frame = &walk->frames[walk->depth];
	size_t i = frame->count++;
	struct cell *cell = &frame->cells[i];

	frame->store[i].line = walk->line;
	make_path(frame->store[i].name, frame->path, key);
	copy_text(frame->store[i].text, text, len);
	*cell = (struct cell){ frame->store[i].name, frame->store[i].text, .chosen = CHOSEN };
	if (!frame->chosen)
		cell->chosen = field_chooses(&walk->file->field, cell->name, 0);
	cell_classify(cell);
}

/* Two entries are of one record, however deep they lie, if what holds them both is an object. */
static int check_nesting(struct json_walk *walk, const struct cell *entry)
{
	const struct frame *shared = &walk->frames[walk->shared_depth];
	struct listfile *file = walk->file;

	if (!walk->shared_depth || shared->array || file->field.is_pattern ||
	    !strcmp(walk->latest_name, entry->name) || are_twins(&walk->latest, entry))
		return 0;
	if (walk->shared_depth < walk->depth || shared->chosen || shared->pieces)
		return record_refuse(&(struct record){ (struct cell[]){ walk->latest, *entry }, 2 },
				     walk->err);
	/* Of the keys that `field` names, the outermost counts: a prefix, and not its parent's. */
	file->found.count = shared->found;
	return 0;
}

static int read_record(struct json_walk *walk, struct frame *frame, struct record record)
{
	const struct cell *first = record_first(&record);
	struct listfile *file = walk->file;
	unsigned int sense = 0;
	int ret;

	for_each_cell(cell, &record) {
		/* Prose and URLs may mention an address without listing it. */
		if (!first && cell->chosen && cell->kind == CELL_MENTION &&
		    isdigit((unsigned char)*cell->text))
			first = cell;
		if (!sense && first)
			sense = sense_of(cell->text);
	}
	if (!first)
		return 0;
	file->line = frame->store[first - frame->cells].line;
	if (!file->field.text && !strncmp(frame->path, "nftables.rule", strlen("nftables.rule")))
		return error_set(
			walk->err, -EINVAL,
			"%.48s is part of a rule; export one set, with \"nft -j list set\"",
			first->text);
	if (!sense && strcmp(first->name, walk->latest_name) != 0)
		sense = sense_of(last_key(first->name));
	ret = sense_note(file, sense, walk->err);
	if (!ret)
		ret = check_nesting(walk, first);
	if (ret)
		return ret;
	walk->latest = (struct cell){ walk->latest_name, walk->latest_text,    0, CHOSEN,
				      CELL_ENTRY,	 .range = first->range };
	make_path(walk->latest_name, first->column ? frame->path : first->name, "");
	memcpy(walk->latest_text, first->text, TEXT_SIZE);
	walk->shared_depth = walk->depth;
	return record_read(file, &record, first, walk->err);
}

static int read_cells(struct json_walk *walk, struct frame *frame)
{
	struct record record = { frame->cells, frame->count };
	bool is_row = frame->array && frame[-1].array && !frame->pieces;
	int ret = 0;

	frame->count = 0;
	if (!frame->array)
		return read_record(walk, frame, record);
	if (record.count == 2 && frame->cells[0].bare && frame->cells[1].bare && !frame->pieces &&
	    word_among(last_key(frame->path),
		       is_row ? "range ranges ip_ranges ipranges" : "range ip_range iprange")) {
		make_path(frame->store[0].name, frame->path, "start");
		make_path(frame->store[1].name, frame->path, "end");
		return read_record(walk, frame, record);
	}
	for_each_cell(cell, &record) {
		if (is_row) {
			cell->name = "";
			cell->column = cell - frame->cells + 1;
			cell->chosen |= field_chooses(&walk->file->field, "", cell->column);
		} else if (!ret) {
			ret = read_record(walk, frame, (struct record){ cell, 1 });
		}
	}
	record.positional = true;
	return is_row ? read_record(walk, frame, record) : ret;
}

static int open_frame(struct json_walk *walk, bool array)
{
	struct frame *outer = &walk->frames[walk->depth], *frame = outer + 1;

	if (walk->depth == MAX_DEPTH)
		return error_set(walk->err, -EINVAL, "nested more than %d deep", MAX_DEPTH);
	walk->depth++;
	make_path(frame->path, outer->path, outer->key);
	frame->key[0] = '\0';
	frame->array = array;
	frame->chosen = outer->chosen || field_chooses(&walk->file->field, frame->path, 0) & CHOSEN;
	frame->keyed = frame->pieces = false;
	frame->found = walk->file->found.count;
	return 0;
}

static int close_frame(struct json_walk *walk)
{
	struct frame *frame = &walk->frames[walk->depth];
	int ret = read_cells(walk, frame);

	walk->depth--;
	walk->shared_depth = MIN(walk->shared_depth, walk->depth);
	if (!ret && walk->file->found.count > frame->found)
		ret = sense_note(walk->file, sense_of(frame[-1].key), walk->err);
	if (!ret && !walk->depth)
		ret = listfile_flush(walk->file, walk->err);
	return ret;
}

/* A key that is an entry makes a record of itself and its value, which ends with that value. */
static int end_member(struct json_walk *walk)
{
	struct frame *frame = &walk->frames[walk->depth];

	if (frame->keyed)
		return close_frame(walk);
	if (frame->count < MAX_CELLS)
		return 0;
	frame->pieces = true;
	return read_cells(walk, frame);
}

static int read_key(struct json_walk *walk, const char *text, size_t len)
{
	char *key = walk->frames[walk->depth].key;
	struct cell cell = { "", key };
	int ret;

	copy_text(key, text, len);
	cell_classify(&cell);
	if (cell.kind < CELL_BROKEN && !(cell.kind && isdigit((unsigned char)*key)))
		return 0;
	*key = '\0';
	ret = open_frame(walk, false);
	if (ret)
		return ret;
	walk->frames[walk->depth].keyed = true;
	add_cell(walk, "key", text, len);
	strcpy(walk->frames[walk->depth].key, "value");
	return 0;
}

static int read_token(struct json_walk *walk, const struct json_token *token)
{
	int ret;

	switch (token->kind) {
	case TOKEN_OBJECT:
	case TOKEN_ARRAY:
		return open_frame(walk, token->kind == TOKEN_ARRAY);
	case TOKEN_OBJECT_END:
	case TOKEN_ARRAY_END:
		ret = close_frame(walk);
		return ret ? ret : end_member(walk);
	case TOKEN_KEY:
		return read_key(walk, token->text, token->length);
	default:
		add_cell(walk, walk->frames[walk->depth].key, token->text, token->length);
		return end_member(walk);
	}
}

static void count_lines(struct json_walk *walk, size_t offset)
{
	while (walk->offset < offset) {
		const char *newline =
			memchr(walk->text + walk->offset, '\n', offset - walk->offset);

		walk->offset = newline ? (size_t)(newline + 1 - walk->text) : offset;
		walk->line += newline != NULL;
	}
}

static bool on_token(void *context, const struct json_token *token)
{
	struct json_walk *walk = context;

	count_lines(walk, token->offset);
	walk->ret = read_token(walk, token);
	if (!walk->ret)
		walk->file->line = walk->line;
	return !walk->ret;
}

static void blank_fences(char *text, size_t length)
{
	char *end = text + length;

	while ((text = memmem(text, end - text, "\n" FENCE, strlen("\n" FENCE))))
		for (text++; text < end && *text != '\n'; text++)
			*text = ' ';
}

int listfile_read_json(struct listfile *file, char *text, size_t length, struct error *err)
{
	struct json_walk *walk = must(calloc(1, sizeof(*walk)));
	struct json_fault fault;
	int ret;

	walk->file = file;
	walk->err = err;
	walk->text = text;
	walk->line = file->line;
	blank_fences(text, length);
	if (!json_scan_file(text, length, on_token, walk, &fault) && !walk->ret) {
		count_lines(walk, fault.offset);
		file->line = walk->line;
		walk->ret = error_set(
			err, -EINVAL, "invalid JSON: %s; %s", fault.words,
			fault.is_cut_short ? "was the file cut short?"
					   : "if it is YAML or a script, write one entry a line");
	}
	ret = walk->ret;
	free(walk);
	return ret;
}
