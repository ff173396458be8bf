/* What `top` knows about an interface, how that changed since it last looked, and its views. */
#pragma once

#include "commands/common/totals.h"
#include "kernel/state/table_reader.h"
#include "kernel/state/top_talkers.h"
#include "requests/tally.h"

#define HISTORY_LENGTH 60

/* Packets a second at each refresh, the latest first. */
struct history {
	__u64 passed[HISTORY_LENGTH];
	__u64 refused[HISTORY_LENGTH]; /* with what an observing limit would refuse */
};

enum ban_cover {
	BAN_NONE,
	BAN_PART, /* some of its ports, or some addresses of a /64 */
	BAN_ALL,
};

enum top_key {
	BY_SOURCE,
	BY_PREFIX,
	BY_DESTINATION,
	BY_PORT,
	BY_SOURCE_PORT,
	BY_LENGTH,
	BY_REQUESTS,
	BY_PATH,
	TOP_KEYS,
};

/* The word for --by, the heading, and whether rows are addresses that can be banned. */
extern const struct top_key_name {
	const char *name, *heading;
	bool is_client;
} top_key_names[TOP_KEYS];

/* By any key but the source, only the counts and the name are filled in, and a client's address. */
struct top_source {
	struct hits_text name;
	struct top_talker talker;
	__u64 passed_per_s, refused_per_s, bytes_per_s;
	enum ban_cover ban;
};

struct top_model {
	const struct args *args;
	enum top_key by;
	struct sample sample;
	struct totals rates;
	struct history history, limit_histories[LIMIT_COUNT];
	struct table_use tables[LIMIT_COUNT];
	size_t ban_count;
	struct top_source *sources; /* the heaviest first */
	size_t source_count, max_sources;
	struct top_talker *talkers; /* all of them, by address, for the next refresh's rates */
	size_t talker_count;
	__u64 next_sample;
};

/* Close @model whatever it returns. It has no rates or sources before the first refresh. */
int top_model_open(const struct args *args, enum top_key by, size_t max_sources,
		   struct top_model *model, struct error *err);
void top_model_close(struct top_model *model);

/* @keep, unless NULL, is listed last if it is not among the heaviest. */
int top_model_refresh(struct top_model *model, const struct prefix *keep, struct error *err);

/* Reads only the bans again, which leaves the rates and the order alone. */
int top_model_read_bans(struct top_model *model, struct error *err);

/* Its place in model->sources, or -1. */
int top_model_find(const struct top_model *model, const struct prefix *source);

/* A model in words: one snapshot as text or JSON, and the cells that the screen shares with it. */
json_t *top_report_json(const struct top_model *model);
void top_report_print(const struct top_model *model);

/* "tcp/443 udp/53 icmp", the most hit first: as many as fit in @width. */
struct quantity top_report_ports(const struct top_talker *talker, int width);

/* "all", "part", or NULL. */
const char *top_report_ban(enum ban_cover ban);

/* The full-screen view: keys change it, and the screen shows it. */
struct top_view {
	/* Until a source is picked, the cursor rests on whichever is the heaviest. */
	bool picked;
	struct prefix source;
	bool all_limits;
	/* Text over the foot of the screen, or NULL: a command's output, or a question. */
	char *panel;
	bool asking; /* whether to ban @source */
	/* Drawing brings these back into range. */
	int first_source, first_panel_line;
	int page; /* how many sources fitted */
};

static inline int top_view_cursor(const struct top_view *view, const struct top_model *model)
{
	return view->picked ? top_model_find(model, &view->source) : 0;
}

/* endwin() closes it. */
int top_screen_open(struct error *err);
void top_screen_draw(struct top_view *view, const struct top_model *model);

/* Acts on a key from getch(). Returns 1 to quit, 0 to go on, or a negative errno. */
int top_keys_press(struct top_view *view, struct top_model *model, int key, struct error *err);
