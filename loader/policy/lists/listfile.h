/* What the readers of a list file share: each format makes records, and one rule reads them. */
#pragma once

#include <zlib.h>

#include "policy/lists/lists.h"
#include "policy/lists/ranges.h"

/* All of these count what is left after unpacking. */
#define LIST_MAX_LINE_BYTES 4096
#define LIST_MAX_LINES (4 * MAX_LIST_ENTRIES)
#define LIST_MAX_BYTES (512 << 20)
#define LIST_MAX_JSON_BYTES (32 << 20)

enum cell_kind {
	CELL_TEXT,
	CELL_MENTION, /* a URL, a host's name or prose, with an address in it */
	CELL_BROKEN,  /* meant as an entry */
	CELL_ENTRY,
};

/* A word of a line, a column, or a JSON value. */
struct cell {
	const char *name; /* or "" */
	const char *text;
	unsigned int column; /* from 1 */
	bool starts;	     /* it is the first word of its column */
	bool wanted;	     /* `field` chose it, or there is none */
	/* cell_classify() fills the rest. */
	enum cell_kind kind;
	bool bare; /* written as one address */
	struct range range;
};

enum record_kind {
	RECORD_LINE,
	RECORD_JSON,
	RECORD_DICTIONARY, /* an object in no array, whose keys may be the names of its entries */
};

struct record {
	enum record_kind kind;
	struct cell *cells;
	size_t count;
};

/* What one record leaves open, the whole file may settle. */
struct doubt {
	long votes; /* the file is refused if this ends above 0 */
	size_t line;
	struct error err;
};

enum sense {
	SENSE_NONE,
	SENSE_ALLOW,
	SENSE_DENY
};

struct listfile {
	gzFile stream;
	const char *name, *field;
	const struct list_sink *sink;
	size_t line; /* the one to blame for an error, or 0 for the whole file */
	size_t bytes, entries;
	struct ranges found; /* not yet given to the sink */
	struct doubt length, ends;
	enum sense sense;
	bool paired; /* the latest entry was made of two cells */
	bool warned_wide, warned_several;
};

enum next {
	NEXT_END,
	NEXT_LINE,
	NEXT_JSON /* whose first few bytes are in the line */
};

/* Leaves out the indent and the line's end, which is LF, CRLF or CR. Returns an enum next. */
int listfile_next_line(struct listfile *file, char line[LIST_MAX_LINE_BYTES + 1],
		       struct error *err);
/* Fails if reading or unpacking has. */
int listfile_check_stream(struct listfile *file, struct error *err);
/* Refuses, before any parsing, a gzip file that is damaged or unpacks to too much. */
int listfile_measure(struct listfile *file, int fd, struct error *err);
int listfile_flush(struct listfile *file, struct error *err);
void listfile_warn(struct listfile *file, bool *once, const char *text);

/* These read the rest of the stream. */
int listfile_read_lines(struct listfile *file, struct error *err);
int listfile_read_json(struct listfile *file, const char *start, struct error *err);

/* True if some of @text was meant as an address, whether or not it is a valid one. */
bool resembles_address(const char *text);
/* Whether @word is, in any case, among the space-separated @words. */
bool word_among(const char *word, const char *words);
void cell_classify(struct cell *cell);
/* Adds the entry that @cell holds, or says why it is none. */
int cell_add(struct listfile *file, const struct cell *cell, struct error *err);

/* Which of its cells is the first that could be the entry, or NULL. They must be classified. */
const struct cell *record_first(const struct record *record);
/* Adds the entry of a record, given what record_first() found. */
int record_read(struct listfile *file, const struct record *record, const struct cell *first,
		struct error *err);
/* Refuses a record for having several entries, and names them. Returns -ENOTUNIQ. */
int record_refuse(const struct record *record, struct error *err);

/* Says, once for a file, what became of a further address in a record. */
void record_warn(struct listfile *file, const struct cell *cell, const char *fate);

enum sense sense_of(const char *word);
/* Refuses a file that allows some of its entries and denies others. */
int sense_note(struct listfile *file, enum sense sense, struct error *err);
