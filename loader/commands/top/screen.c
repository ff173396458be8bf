#include <curses.h>
#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <string.h>

#include "base/util.h"
#include "commands/top/top.h"
#include "flood/describe.h"

#define ESCAPE_DELAY_MS 100
#define PAIR_PASSED 1
#define PAIR_REFUSED 2
#define BAR_LEVELS 8
#define IPV4_WIDTH 15
#define RATE_WIDTH 10
#define TABLE_WIDTH 15 /* with the note that a limit only observes */

int top_screen_open(struct error *err)
{
	/* Only the character set: numbers and messages stay as every other command prints them. */
	setlocale(LC_CTYPE, "");
	if (!newterm(NULL, stdout, stdin) || !tigetstr("cup")) {
		endwin();
		return error_set(
			err, -ENOTTY,
			"cannot draw on a terminal of type \"%.64s\"; set TERM, or use --json",
			getenv("TERM") ?: "");
	}
	cbreak();
	noecho();
	nodelay(stdscr, true);
	keypad(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	if (!getenv("NO_COLOR") && start_color() == OK && use_default_colors() == OK) {
		init_pair(PAIR_PASSED, COLOR_GREEN, -1);
		init_pair(PAIR_REFUSED, COLOR_RED, -1);
	}
	return 0;
}

/* Three digits and a prefix: 999, 1.00k, 12.3M. */
static struct quantity brief(__u64 count)
{
	const char *prefix = " kMGTPE";
	struct quantity out;
	double value = count;

	for (; value >= 999.5; prefix++)
		value /= 1000;
	if (*prefix == ' ')
		snprintf(out.text, sizeof(out.text), "%llu", count);
	else
		snprintf(out.text, sizeof(out.text), "%.*f%c", (value < 99.95) + (value < 9.995),
			 value, *prefix);
	return out;
}

/* Writes a whole line of ASCII, cut off at the edge. */
static __attribute__((format(printf, 3, 4))) void line(int y, attr_t style, const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (move(y, 0) == ERR)
		return;
	addnstr(text, COLS);
	mvchgat(y, 0, -1, style, 0, NULL);
}

/* Ends with the latest of @rates, on the right. Any traffic at all shows. */
static void sparkline(int y, int x, int width, const __u64 *rates, __u64 peak, int pair)
{
	static const char *const blocks[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const ascii[] = { "_", ".", ":", "-", "=", "+", "*", "#" };
	const char *const *bars = strcmp(nl_langinfo(CODESET), "UTF-8") ? ascii : blocks;

	attron(COLOR_PAIR(pair));
	for (int age = 0; age < width; age++)
		if (rates[age])
			mvaddstr(y, x + width - 1 - age,
				 bars[(rates[age] * BAR_LEVELS - 1) / peak]);
	attroff(COLOR_PAIR(pair));
}

/* The columns of the limits. A sparkline's @gap includes the space before it. */
struct columns {
	int name, gap;
};

static struct columns limit_columns(const struct policy *policy)
{
	int name = strlen("(all packets)"), spare;

	for (int i = 0; i < policy->limit_count; i++)
		name = MAX(name, (int)strlen(policy->limits[i].name));
	name = MIN(name, MAX(COLS / 3, 6));
	spare = (COLS - name - 2 * RATE_WIDTH - TABLE_WIDTH) / 2;
	return (struct columns){ name, spare < 4 ? 0 : MIN(spare, HISTORY_LENGTH + 1) };
}

static void draw_history(int y, struct columns width, const char *name,
			 const struct history *history, const char *tail)
{
	int x = width.name + RATE_WIDTH + 1, length = width.gap - 1;
	__u64 peak = 1;

	line(y, A_NORMAL, "%-*.*s%*s%*s%*s%s", width.name, width.name, name, RATE_WIDTH,
	     brief(history->passed[0]).text, width.gap + RATE_WIDTH,
	     brief(history->refused[0]).text, width.gap, "", tail);
	for (int age = 0; age < length; age++)
		peak = MAX(peak, MAX(history->passed[age], history->refused[age]));
	sparkline(y, x, length, history->passed, peak, PAIR_PASSED);
	sparkline(y, x + width.gap + RATE_WIDTH, length, history->refused, peak, PAIR_REFUSED);
}

static __u64 sum(const __u64 rates[HISTORY_LENGTH])
{
	__u64 total = 0;

	for (int age = 0; age < HISTORY_LENGTH; age++)
		total += rates[age];
	return total;
}

/* How many limits have a better claim to a line: by refusals, then traffic, then file order. */
static int limit_rank(const struct top_model *model, int index)
{
	const struct history *own = &model->limit_histories[index];
	int rank = 0;

	for (int i = 0; i < model->sample.inst.gen->policy->limit_count; i++) {
		const struct history *other = &model->limit_histories[i];
		__s64 lead = sum(other->refused) - sum(own->refused);

		if (!lead)
			lead = sum(other->passed) - sum(own->passed);
		if (lead > 0 || (!lead && i < index))
			rank++;
	}
	return rank;
}

/* Takes at most @room lines from @y on, and returns the next. */
static int draw_limits(const struct top_model *model, int y, int room)
{
	const struct policy *policy = model->sample.inst.gen->policy;
	struct columns width = limit_columns(policy);
	int count = policy->limit_count, shown = count + 2 <= room ? count : room - 3;
	int end = y + room;

	if (room < 2)
		return y;
	line(y++, A_REVERSE, "%-*s%*s%*s%*s", width.name, "LIMIT", RATE_WIDTH, "PASSED/s",
	     width.gap + RATE_WIDTH, "REFUSED/s", width.gap + 7, count ? "TABLE" : "");
	draw_history(y++, width, "(all packets)", &model->history, "");
	for (int i = 0; i < count; i++) {
		const struct table_use *table = &model->tables[i];
		char tail[32];

		if (limit_rank(model, i) >= shown)
			continue;
		snprintf(tail, sizeof(tail), " %5.1f%%%s",
			 100.0 * table->used / MAX(table->slots, 1),
			 policy->observe || policy->limits[i].observe ? " observe" : "");
		draw_history(y++, width, policy->limits[i].name, &model->limit_histories[i], tail);
	}
	if (shown >= 0 && shown < count)
		line(y++, A_DIM, "and %d more limits", count - shown);
	for (int i = 0; i < count && y < end; i++)
		if (policy->limits[i].queue)
			line(y++, A_NORMAL,
			     "queue of %s: %llu waiting, %.0f ms delay, %llu/s overflow",
			     policy->limits[i].name, model->rates.waiting[i],
			     queue_mean_delay_ms(&model->rates.queues[i]),
			     model->rates.queues[i].overflowed);
	return y;
}

/* Fills the lines from @y up to the keys. */
static void draw_sources(struct top_view *view, const struct top_model *model, int y)
{
	int count = model->source_count, cursor = MAX(0, top_view_cursor(view, model));
	int room = LINES - y - 2, width = IPV4_WIDTH;
	const struct top_key_name *key = &top_key_names[model->by];
	bool has_bytes = model->by < BY_REQUESTS;

	view->page = MAX(room, 1);
	if (room < 1)
		return;
	view->first_source = MIN(view->first_source, MIN(cursor, MAX(0, count - room)));
	view->first_source = MAX(view->first_source, cursor - room + 1);
	for (int i = 0; i < count; i++)
		width = MAX(width, (int)strlen(model->sources[i].name.text));
	if (!key->is_client)
		width = MIN(width, MAX(IPV4_WIDTH, MIN(COLS - 22, HITS_TEXT_BYTES)));
	line(y++, A_REVERSE, "  %-*s %8s %9s %6s  %-4s  %s", width, key->heading, "PASSED/s",
	     "REFUSED/s", has_bytes ? "BIT/s" : "", key->is_client ? "BAN" : "",
	     model->by == BY_SOURCE ? "PORTS" : "");
	if (!count)
		line(y, A_DIM, "  none in the last few seconds");
	for (int i = view->first_source; i < MIN(count, view->first_source + room); i++) {
		const struct top_source *it = &model->sources[i];
		char cells[160];
		int used = snprintf(cells, sizeof(cells), "%c %-*.*s %8s %9s %6s  %-4s  ",
				    i == cursor && key->is_client ? '>' : ' ', width, width,
				    it->name.text, brief(it->passed_per_s).text,
				    brief(it->refused_per_s).text,
				    has_bytes ? brief(8 * it->bytes_per_s).text : "",
				    top_report_ban(it->ban) ?: "");

		line(y++, i == cursor ? A_BOLD : A_NORMAL, "%s%s", cells,
		     top_report_ports(&it->talker, COLS - used).text);
	}
}

/* The length of the first line of @text on the screen, broken at a space if it is too long. */
static int wrap(const char *text, const char **next)
{
	int length = strcspn(text, "\n");

	if (length > COLS) {
		const char *space = memrchr(text + 1, ' ', COLS);

		length = space ? space - text : COLS;
	}
	*next = text + length + (text[length] == '\n' || text[length] == ' ');
	return length;
}

static int panel_lines(const struct top_view *view)
{
	int count = 0;

	for (const char *text = view->panel; text && *text; count++)
		wrap(text, &text);
	return count;
}

/* Returns whether there is more than fits. */
static bool draw_panel(struct top_view *view)
{
	int count = panel_lines(view), room = MIN(count, MAX(1, LINES - 1));
	int y = MAX(0, LINES - 1 - room);
	const char *next = view->panel;

	view->first_panel_line = MIN(view->first_panel_line, count - room);
	move(y, 0);
	clrtobot();
	for (int i = 0; i < view->first_panel_line + room; i++) {
		const char *text = next;
		int length = wrap(text, &next);

		if (i >= view->first_panel_line)
			line(y++, i ? A_NORMAL : A_REVERSE, "%.*s", length, text);
	}
	return room < count;
}

static int draw_heading(const struct top_model *model)
{
	const struct instance *inst = &model->sample.inst;
	const struct totals *totals = &model->sample.totals;
	char text[LIVE_LINE_BYTES];
	int y = 2;

	line(0, A_BOLD, "%s (%s)  %zu ban%s  in all: %s passed, %s refused", inst->iface.name,
	     mode_name(inst->iface.mode), model->ban_count, model->ban_count == 1 ? "" : "s",
	     brief(totals->passed.packets).text, brief(totals->refused.packets).text);
	line(1, A_NORMAL, "bit/s: %s passed, %s refused  packets/s: %s banned, %s denied",
	     brief(8 * model->rates.passed.bytes).text, brief(8 * model->rates.refused.bytes).text,
	     brief(model->rates.reasons[REASON_banned].packets).text,
	     brief(model->rates.reasons[REASON_denied].packets).text);
	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		if (live_limit_line(inst->gen, totals, i, text))
			line(y++, A_BOLD, "%s", text);
	return y;
}

void top_screen_draw(struct top_view *view, const struct top_model *model)
{
	const char *keys = "q quit  up/down select  b ban  u unban  e explain  l all limits";
	int y;

	if (!top_key_names[model->by].is_client)
		keys = "q quit  l all limits";
	erase();
	y = draw_heading(model);
	y = draw_limits(model, y, view->all_limits ? LINES - y - 1 : (LINES - y - 1) / 2);
	draw_sources(view, model, y);
	if (view->panel)
		keys = draw_panel(view) ? "up/down scroll  Esc close" : "Esc close";
	if (view->asking)
		keys = "y for 10 minutes  h for an hour  d for a day  n no";
	if (LINES > 1) {
		move(LINES - 1, 0);
		clrtoeol();
		line(LINES - 1, A_REVERSE, "%s", keys);
	}
	refresh();
}
