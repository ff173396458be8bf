/* The full-screen view: keys change it, and the screen shows it. */
#pragma once

#include "commands/top/model.h"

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

int top_screen_open(struct error *err);
void top_screen_close(void);
void top_screen_draw(struct top_view *view, const struct top_model *model);

/* Acts on a key from getch(). Returns 1 to quit, 0 to go on, or a negative errno. */
int top_keys_press(struct top_view *view, struct top_model *model, int key, struct error *err);
