/* What the readers of a list file share: each format makes records, and one rule reads them. */
#pragma once

#include "policy/lists/lists.h"

/* All of these count what is left after unpacking. */
#define LIST_MAX_LINE_BYTES 4096
#define LIST_MAX_LINES (4 * MAX_LIST_ENTRIES)
#define LIST_MAX_BYTES (512 << 20)
#define LIST_MAX_JSON_BYTES (32 << 20)

#define LIST_NAME_SIZE 192
#define DELIMITERS ",;|\t"
#define FENCE "```" /* of Markdown, from which a list may have been copied */
#define CHOOSE "choose with \"field:\" or --field"

enum cell_kind {
	CELL_TEXT,
	CELL_MENTION, /* a URL, a host's name or prose, with an address in it */
	CELL_BROKEN,  /* meant as an entry */
	CELL_ENTRY,
};

/* Whether `field` names a cell, or does so as one of two. With no `field`, every cell is CHOSEN. */
#define CHOSEN 1
#define CHOSEN_FIRST 2
#define CHOSEN_SECOND 4

/* A word of a line, a column, or a JSON value. */
struct cell {
	const char *name; /* or "" */
	const char *text;
	unsigned int column; /* from 1, or 0 for a member of a JSON object */
	unsigned int chosen;
	enum cell_kind kind;
	bool bare; /* written as one address */
	struct range range;
};

struct record {
	struct cell *cells;
	size_t count;
	bool positional; /* the cells are columns, and no header says what they hold */
};

#define for_each_cell(each, record)                                                              \
	for (struct cell * (each) = (record)->cells; (each) < (record)->cells + (record)->count; \
	     (each)++)

/* NAME, FIRST..LAST or ADDRESS/LENGTH. A name may be a column's number, or a pattern with "*". */
struct list_field {
	const char *text; /* or NULL */
	bool is_pattern, is_range;
	struct field_part {
		char name[LIST_NAME_SIZE];
		__u64 column;
		struct cell missing; /* stands in for it in a record that lacks it */
	} whole, first, second;
};

/* Of the operator's intent for an entry, as a file may spell it out. */
#define SENSE_ALLOW 1
#define SENSE_DENY 2

struct listfile {
	struct list_field field;
	struct ranges found; /* not yet given to the sink */
	const struct list_sink *sink;
	size_t line; /* the one to blame for an error, or 0 for the whole file */
	size_t entries;
	unsigned int senses;
	/* Where the latest entry of two cells began. */
	unsigned int paired_column;
	char paired_name[LIST_NAME_SIZE];

	/* By how many the records with a number that fits as a length outnumber the others. */
	long sized_lead;
	size_t sized_line;
	struct error sized;

	struct unpacker *unpacker;
	size_t bytes;
	ssize_t next, length; /* in the buffer; the length is a negative errno after a failure */
	char buffer[65536];
};

/* Free file->unpacker whatever it returns. */
int listfile_start(struct listfile *file, int fd, struct error *err);
/* Leaves out the line's end, which is LF, CRLF or CR. 1 for a line, 0 at the end. */
int listfile_next_line(struct listfile *file, char line[LIST_MAX_LINE_BYTES + 1],
		       struct error *err);
/* If the next line starts as JSON does, gives the rest of the file. Returns its length, or 0. */
int listfile_take_json(struct listfile *file, char **text, struct error *err);
int listfile_flush(struct listfile *file, struct error *err);
int listfile_read_lines(struct listfile *file, struct error *err);
/* @text is from listfile_take_json(), which pads it. */
int listfile_read_json(struct listfile *file, char *text, size_t length, struct error *err);

/* A line as cells. Start it zeroed. */
struct row {
	struct record record;
	char delimiter; /* 0 if there are only words */
	size_t used;
	struct cell cells[LIST_MAX_LINE_BYTES + 2];
	char text[2 * LIST_MAX_LINE_BYTES + 2];
};

/* Takes more lines from @file, if there is one, to finish a quoted cell. Changes @line. */
int row_split(struct row *row, struct listfile *file, char *line, char usual, struct error *err);

void field_parse(const char *text, struct list_field *field);
unsigned int field_chooses(const struct list_field *field, const char *name, unsigned int column);
/* Whether @word is, in any case, among the space-separated @words. */
bool word_among(const char *word, const char *words);
bool names_a_length(const char *name);
/* The other end, if @cell is named as one. Unlike "from", a name that is sure can mean nothing
 * else. */
const struct cell *named_end(const struct record *record, const struct cell *cell, bool *is_last,
			     bool *sure);
/* One thing in IPv4 and in IPv6, as "ip_prefix" and "ipv6_prefix" are. */
bool are_twins(const struct cell *a, const struct cell *b);
unsigned int sense_of(const char *word);
/* Refuses a file that allows some of its entries and denies others. */
int sense_note(struct listfile *file, unsigned int sense, struct error *err);

/* True if some of @text was meant as an address, whether or not it is a valid one. */
bool resembles_address(const char *text);
void cell_classify(struct cell *cell);
/* Adds the entry that @cell holds, or says why it is none. */
int cell_add(struct listfile *file, const struct cell *cell, struct error *err);

/* The first of its cells that could be the entry, or NULL. */
const struct cell *record_first(const struct record *record);
int record_read(struct listfile *file, const struct record *record, const struct cell *first,
		struct error *err);
/* Refuses a record for having several entries, and names them. */
int record_refuse(const struct record *record, struct error *err);
