#include <curses.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "commands/common/ssh_session.h"
#include "commands/top/top.h"

#define KEY_ESCAPE 27

static void panel_close(struct top_view *view)
{
	free(view->panel);
	view->panel = NULL;
	view->asking = false;
	view->first_panel_line = 0;
}

static __attribute__((format(printf, 2, 3))) void panel_show(struct top_view *view,
							     const char *format, ...)
{
	va_list args;

	panel_close(view);
	va_start(args, format);
	if (vasprintf(&view->panel, format, args) < 0)
		out_of_memory();
	va_end(args);
}

/* Returns all that @command wrote to stdout and stderr, to be freed, or NULL with errno set. */
static char *capture(int (*command)(const struct args *), const struct args *args)
{
	int file = memfd_create("output", MFD_CLOEXEC);
	int out = dup(STDOUT_FILENO), errors = dup(STDERR_FILENO);
	char *text = NULL;
	off_t size;

	if (file >= 0 && out >= 0 && errors >= 0) {
		dup2(file, STDOUT_FILENO);
		dup2(file, STDERR_FILENO);
		command(args);
		fflush(stdout);
		dup2(out, STDOUT_FILENO);
		dup2(errors, STDERR_FILENO);
		size = lseek(file, 0, SEEK_END);
		text = must(calloc(1, size + 1));
		if (pread(file, text, size, 0) < 0)
			*text = '\0';
	}
	close_fd(&file);
	close_fd(&out);
	close_fd(&errors);
	return text;
}

/* Runs a command on the picked source as if it had been typed, so that all its guards apply. */
static int run(struct top_view *view, struct top_model *model, const char *name,
	       int (*command)(const struct args *), const char *duration, struct error *err)
{
	struct quantity address = prefix_format(&view->source);
	struct args args = { .operands = { model->args->operands[0], address.text },
			     .operand_count = 2,
			     .pin_root = model->args->pin_root,
			     .duration = duration };
	char *output = capture(command, &args);

	if (!output)
		return error_system(err, -errno, "cannot run %s", name);
	panel_show(view, "%s %s\n%s", name, address.text, output);
	free(output);
	return top_model_read_bans(model, err);
}

static void ask_to_ban(struct top_view *view, const struct top_source *source)
{
	struct quantity address = prefix_format(&view->source);
	struct session session;
	bool own = session_find(&session) && session_is_within(&session, &view->source);

	/* A new ban would replace the expiry of a longer one. */
	if (source->ban == BAN_ALL) {
		panel_show(view, "%s is banned already\n", address.text);
		return;
	}
	/* `ban` warns too, but by then nothing reaches this terminal. */
	panel_show(view, "Ban %s on all ports?\n%s", address.text,
		   own ? "WARNING: your SSH session comes from there, and would be cut off.\n"
		       : "");
	view->asking = true;
}

/* NULL for a key that declines. */
static const char *ban_duration(int key)
{
	switch (key) {
	case 'y':
		return "10m";
	case 'h':
		return "1h";
	case 'd':
		return "1d";
	default:
		return NULL;
	}
}

static int answer(struct top_view *view, struct top_model *model, int key, struct error *err)
{
	const char *duration = ban_duration(key);

	panel_close(view);
	return duration ? run(view, model, "ban", ban_command, duration, err) : 0;
}

/* By how many lines @key moves, or 0. */
static int stride(const struct top_view *view, int key)
{
	switch (key) {
	case KEY_UP:
	case 'k':
		return -1;
	case KEY_DOWN:
	case 'j':
		return 1;
	case KEY_PPAGE:
		return -view->page;
	case KEY_NPAGE:
		return view->page;
	case KEY_HOME:
		return -SHRT_MAX;
	case KEY_END:
		return SHRT_MAX;
	default:
		return 0;
	}
}

static const struct top_source *pick(struct top_view *view, const struct top_model *model, int step)
{
	int place = MAX(0, MIN(top_view_cursor(view, model) + step, (int)model->source_count - 1));

	view->picked = true;
	view->source = model->sources[place].talker.source;
	return &model->sources[place];
}

static int act_on_source(struct top_view *view, struct top_model *model, int key, struct error *err)
{
	bool acts = key == 'b' || key == 'u' || key == 'e' || key == '\n' || key == KEY_ENTER;

	/* A row that stands for many clients has no address to act on. */
	if (acts && !pick(view, model, 0)->talker.source.length)
		return 0;
	switch (key) {
	case 'b':
		ask_to_ban(view, pick(view, model, 0));
		return 0;
	case 'u':
		return run(view, model, "unban", unban_command, NULL, err);
	case 'e':
	case '\n':
	case KEY_ENTER:
		return run(view, model, "explain", explain_command, NULL, err);
	default:
		if (stride(view, key))
			pick(view, model, stride(view, key));
		return 0;
	}
}

int top_keys_press(struct top_view *view, struct top_model *model, int key, struct error *err)
{
	if (key == KEY_RESIZE)
		return 0;
	if (view->asking)
		return answer(view, model, key, err);
	if (key == 'q')
		return 1;
	if (view->panel && stride(view, key))
		view->first_panel_line = MAX(0, view->first_panel_line + stride(view, key));
	else if (view->panel)
		panel_close(view);
	else if (key == KEY_ESCAPE)
		view->picked = false;
	else if (key == 'l')
		view->all_limits = !view->all_limits;
	else if (model->source_count && top_key_names[model->by].is_client)
		return act_on_source(view, model, key, err);
	return 0;
}
