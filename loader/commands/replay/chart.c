#include <math.h>

#include "base/util.h"
#include "commands/replay/replay_output.h"

#define WIDTH 900
#define NARROW_WIDTH 400
#define HEIGHT 570
#define LEFT 64
#define RIGHT_MARGIN 20
#define PANEL_HEIGHT 200
#define UPPER_BASE 262
#define LOWER_BASE 522
#define LEGEND_STEP 160
#define PIXELS_PER_TICK 80

#define TEXT_COLUMNS 68
#define TEXT_ROWS 10
#define TEXT_COLUMNS_PER_TICK 8

#define OFFERED_STYLE "fill='#e2e2e2' stroke='#999'"

/*
 * Each is thinner than the last, so that all show where they coincide.
 * Safe for the colour-blind.
 */
static const char *const pens[MAX_CURVES] = {
	"stroke='#0072b2' stroke-width='4'",
	"stroke='#009e73' stroke-width='3'",
	"stroke='#e69f00' stroke-width='2.2'",
	"stroke='#000' stroke-width='1.4' stroke-dasharray='5 3'",
};

static const char *pen_of(int curve, int count)
{
	return count > 1 ? pens[curve] : "stroke='#0072b2' stroke-width='1.5'";
}

static const struct axis_unit {
	const char *name;
	double ns;
} units[] = {
	{ "days", 86400e9 }, { "hours", 3600e9 },     { "minutes", 60e9 },
	{ "seconds", 1e9 },  { "milliseconds", 1e6 },
};

struct panel {
	int right; /* the x of the end */
	int base;  /* the y of zero */
	bool cumulative;
	double top; /* the value at full height */
};

/* 1, 2 or 5 times a power of ten, to cut @range into at most @parts. */
static double round_step(double range, int parts)
{
	double power = pow(10, floor(log10(range / parts))), step = range / parts / power;

	return power * (step <= 1 ? 1 : step <= 2 ? 2 : step <= 5 ? 5 : 10);
}

static double scale(const struct panel *panel, const struct timeline *timeline)
{
	return panel->cumulative ? 1 : (double)NS_PER_S / timeline->bin_ns;
}

static double x_of(const struct panel *panel, double part)
{
	return LEFT + part * (panel->right - LEFT);
}

static double y_of(const struct panel *panel, double value)
{
	return panel->base - value / panel->top * PANEL_HEIGHT;
}

static void draw_text(struct html *html, double x, double y, const char *anchor, const char *text)
{
	fprintf(html->out, "<text x='%.1f' y='%.1f' text-anchor='%s'>", x, y, anchor);
	html_text(html, text);
	fputs("</text>\n", html->out);
}

static struct quantity label_of(double value)
{
	struct quantity label;

	if (value >= 1e6)
		snprintf(label.text, sizeof(label.text), "%gM", value / 1e6);
	else
		snprintf(label.text, sizeof(label.text), "%g", value);
	return label;
}

static void draw_number(struct html *html, double x, double y, const char *anchor, double value)
{
	draw_text(html, x, y, anchor, label_of(value).text);
}

static const struct axis_unit *unit_of(const struct timeline *timeline)
{
	const struct axis_unit *unit = units;

	while (unit + 1 < units + ARRAY_SIZE(units) &&
	       (double)timeline->count * timeline->bin_ns < 2 * unit->ns)
		unit++;
	return unit;
}

static void draw_axes(struct html *html, const struct panel *panel, const struct timeline *timeline,
		      double y_step)
{
	double span = (double)timeline->count * timeline->bin_ns / unit_of(timeline)->ns;
	double x_step = round_step(span, (panel->right - LEFT) / PIXELS_PER_TICK);

	for (int i = 0; i <= lround(panel->top / y_step); i++) {
		double y = y_of(panel, i * y_step);

		fprintf(html->out, "<path d='M%d %.1fH%d' stroke='#000' opacity='%s'/>\n", LEFT, y,
			panel->right, i ? ".1" : ".7");
		draw_number(html, LEFT - 8, y + 4, "end", i * y_step);
	}
	for (int i = 0; i <= (int)(span / x_step + 1e-9); i++) {
		double x = x_of(panel, i * x_step / span);

		fprintf(html->out, "<path d='M%.1f %dv%d' stroke='#000' opacity='%s'/>\n", x,
			panel->base + 4, -PANEL_HEIGHT - 4, i ? ".1" : ".7");
		draw_number(html, x, panel->base + 18, "middle", i * x_step);
	}
}

/* A rate holds for its bin; a total grows through it. */
static void draw_curve(struct html *html, const struct panel *panel,
		       const struct timeline *timeline, const char *pen)
{
	double value = 0;

	fprintf(html->out, "<path %s d='M%d %d", pen ?: OFFERED_STYLE, LEFT, panel->base);
	for (int i = 0; i < timeline->count; i++) {
		const struct bin *bin = &timeline->bins[i];
		double x = x_of(panel, (i + 1.0) / timeline->count);

		value = (panel->cumulative ? value : 0) +
			(pen ? bin->passed : bin->offered) * scale(panel, timeline);
		if (panel->cumulative)
			fprintf(html->out, "L%.1f %.1f", x, y_of(panel, value));
		else
			fprintf(html->out, "V%.1fH%.1f", y_of(panel, value), x);
	}
	if (!pen)
		fprintf(html->out, "V%dZ", panel->base);
	fputs("'/>\n", html->out);
}

static void draw_panel(struct html *html, struct panel panel, const char *title,
		       const struct curve *curves, int count)
{
	const struct timeline *first = curves[0].timeline;
	double most = 1, step;

	for (int i = 0; i < count; i++) {
		struct bin peak =
			timeline_peak(curves[i].timeline, panel.cumulative ? TIMELINE_BINS : 1);

		most = fmax(most, MAX(peak.offered, peak.passed));
	}
	most *= scale(&panel, first);
	step = round_step(most, 5);
	panel.top = ceil(most / step) * step;

	draw_text(html, LEFT, panel.base - PANEL_HEIGHT - 10, "start", title);
	draw_curve(html, &panel, first, NULL);
	draw_axes(html, &panel, first, step);
	fputs("<g fill='none' stroke-linejoin='round'>\n", html->out);
	for (int i = 0; i < count; i++)
		draw_curve(html, &panel, curves[i].timeline, pen_of(i, count));
	fputs("</g>\n", html->out);
}

static void draw_legend(struct html *html, const struct curve *curves, int count)
{
	fprintf(html->out, "<path d='M%d 12h28v12h-28z' %s/>\n", LEFT, OFFERED_STYLE);
	draw_text(html, LEFT + 36, 22, "start", "offered");
	for (int i = 0; i < count; i++) {
		int x = LEFT + (i + 1) * LEGEND_STEP;

		fprintf(html->out, "<path d='M%d 18h28' %s/>\n", x, pen_of(i, count));
		draw_text(html, x + 36, 22, "start", curves[i].label);
	}
}

static struct quantity rate_title(const struct chart *chart, __u64 bin_ns)
{
	struct quantity title;

	snprintf(title.text, sizeof(title.text), "%.16s a second, averaged over %.32s", chart->noun,
		 duration_format(bin_ns / NS_PER_MS).text);
	return title;
}

/* @attribute is for the style sheet, which shows one drawing of two. */
static void draw(struct html *html, const struct chart *chart, int width, const char *attribute)
{
	const struct timeline *timeline = chart->curves[0].timeline;
	struct panel rates = { width - RIGHT_MARGIN, UPPER_BASE, false };
	struct panel totals = { width - RIGHT_MARGIN, LOWER_BASE, true };
	char text[256];

	fprintf(html->out,
		"<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' role='img' "
		"font-family='sans-serif' font-size='13' fill='#222'%s>\n"
		"<title>%s offered and passed over time</title>\n"
		"<rect width='100%%' height='100%%' fill='#fff'/>\n",
		width, HEIGHT, attribute, chart->noun);
	draw_legend(html, chart->curves, chart->count);
	draw_panel(html, rates, rate_title(chart, timeline->bin_ns).text, chart->curves,
		   chart->count);
	snprintf(text, sizeof(text), "%s so far", chart->noun);
	draw_panel(html, totals, text, chart->curves, chart->count);
	snprintf(text, sizeof(text), "%s since %s", unit_of(timeline)->name, chart->origin);
	draw_text(html, x_of(&totals, 0.5), HEIGHT - 8, "middle", text);
	fputs("</svg>\n", html->out);
}

void chart_draw(struct html *html, const struct chart *chart)
{
	if (!chart->curves[0].timeline->count)
		return;
	draw(html, chart, WIDTH, chart->fits_phones ? " class='wide'" : "");
	if (chart->fits_phones)
		draw(html, chart, NARROW_WIDTH, " class='narrow'");
}

/* The highest of the bins that a column covers, so that no pulse is averaged away. */
static struct bin column_of(const struct timeline *timeline, int column)
{
	int first = column * timeline->count / TEXT_COLUMNS;
	struct bin highest = timeline->bins[first];

	for (int i = first; i < (column + 1) * timeline->count / TEXT_COLUMNS; i++)
		if (timeline->bins[i].offered > highest.offered)
			highest = timeline->bins[i];
	return highest;
}

/* @least is the count in a bin that reaches the middle of the row. */
static void print_row(const struct timeline *timeline, const char *label, double least)
{
	char cells[TEXT_COLUMNS];
	int used = 0;

	for (int column = 0; column < TEXT_COLUMNS; column++) {
		struct bin bin = column_of(timeline, column);

		cells[column] = ' ';
		if ((double)bin.offered < least)
			continue;
		cells[column] = (double)bin.passed < least ? ':' : '#';
		used = column + 1;
	}
	printf("%8s |%.*s\n", label, used, cells);
}

static void print_time_axis(const struct timeline *timeline)
{
	double span = (double)timeline->count * timeline->bin_ns / unit_of(timeline)->ns;
	double step = round_step(span, TEXT_COLUMNS / TEXT_COLUMNS_PER_TICK);
	int used = 0;

	printf("%8s +", "0");
	for (int column = 0; column < TEXT_COLUMNS; column++)
		putchar('-');
	printf("\n%10s", "");
	for (int i = 0; i * step < span; i++)
		used += printf("%*s%s", MAX((int)(i * step / span * TEXT_COLUMNS) - used, 0), "",
			       label_of(i * step).text);
	putchar('\n');
}

void chart_print(const struct chart *chart)
{
	const struct timeline *timeline = chart->curves[0].timeline;
	double per_s, most, step;

	if (!timeline->count)
		return;
	per_s = scale(&(struct panel){}, timeline);
	most = fmax(1, (double)timeline_peak(timeline, 1).offered * per_s);
	step = round_step(most, TEXT_ROWS);
	printf("%s (# passed, : refused)\n", rate_title(chart, timeline->bin_ns).text);
	for (int row = (int)ceil(most / step); row; row--)
		print_row(timeline, label_of(row * step).text, (row - 0.5) * step / per_s);
	print_time_axis(timeline);
	printf("%10s%s since %s\n", "", unit_of(timeline)->name, chart->origin);
}
