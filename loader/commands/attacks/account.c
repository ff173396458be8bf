/* One attack in sentences. The terminal and the page get the same ones. */
#include <stdarg.h>

#include "base/util.h"
#include "commands/attacks/attacks.h"
#include "commands/replay/replay_output.h"

/* The functions here write to the page if they are given one, and else to the terminal. */

static void heading(struct html *page, const char *text)
{
	if (page)
		html_element(page, "h2", text);
	else
		printf("\n%s\n", text);
}

__attribute__((format(printf, 2, 3))) static void line(struct html *page, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (page)
		html_element(page, "p", text);
	else
		printf("  %s\n", text);
}

struct quantity attack_time(__u64 wall_ns)
{
	time_t seconds = (time_t)(wall_ns / NS_PER_S);
	struct quantity out;
	struct tm utc;

	strftime(out.text, sizeof(out.text), "%FT%TZ", gmtime_r(&seconds, &utc));
	return out;
}

struct quantity attack_duration(const struct attack_record *record)
{
	__u64 seconds = (record->last_ns - record->began_ns + NS_PER_S / 2) / NS_PER_S;

	return duration_format(MAX(seconds, 1) * 1000);
}

static void tell_outline(struct html *page, const struct attack_record *record)
{
	const char *noun = attack_kind_names[record->kind];

	line(page, "Began: %s", attack_time(record->began_ns).text);
	if (record->has_ended)
		line(page, "Ended: %s, after %s", attack_time(record->last_ns).text,
		     attack_duration(record).text);
	else
		line(page, "Not ended: it was last seen at %s, after %s",
		     attack_time(record->last_ns).text, attack_duration(record).text);
	if (record->is_interrupted)
		line(page, "The service stopped then, so the attack may have lasted longer.");
	if (record->victim.length)
		line(page, "Victim: %s%s", record->is_spread ? "addresses in " : "",
		     prefix_format(&record->victim).text);
	else
		line(page, "Victim: %s", record->is_spread ? "many addresses" : "the website");
	if (record->peak_bits_per_s)
		line(page, "Peak: %llu %s and %.1f Mbit a second", record->peak_per_s, noun,
		     (double)record->peak_bits_per_s / 1e6);
	else
		line(page, "Peak: %llu %s a second", record->peak_per_s, noun);
	if (record->pulses > 1)
		line(page, "Pulses: %llu", record->pulses);
	line(page, "Refused: %llu %s", record->refused, noun);
}

static void tell_vectors(struct html *page, const struct attack_record *record)
{
	heading(page, record->vector_count > 1 ? "Signatures" : "Signature");
	if (!record->vector_count)
		line(page, "%s, with nothing in common", attack_description(record));
	for (int i = 0; i < record->vector_count; i++)
		line(page, "%s (up to %llu a second)", record->vectors[i].description,
		     record->vectors[i].peak_per_s);
}

static void tell_responses(struct html *page, const struct attack_record *record)
{
	heading(page, "What was done, and why");
	if (!record->response_count)
		line(page, "No limit of the policy refused any of it.");
	for (int i = 0; i < record->response_count; i++) {
		const struct attack_response *it = &record->responses[i];

		line(page, "%s: %llu %s met the action \"%s\". Reason: %s.", it->limit, it->refused,
		     attack_kind_names[record->kind], it->action, it->reason);
	}
}

static void tell_impact(struct html *page, const struct attack_record *record)
{
	const struct attack_impact *it = &record->impact;

	heading(page, "How the service fared");
	if (record->kind == ATTACK_OF_REQUESTS) {
		line(page, "%llu requests were admitted.", it->passed);
	} else {
		line(page,
		     "%llu packets passed: %llu of established flows, and %llu others like the "
		     "flood.",
		     it->passed, it->established, it->flood_passed);
		line(page, "%llu new clients completed a handshake.", it->handshakes);
	}
	if (it->latency_ms)
		line(page,
		     "The origin took up to %llu ms, against %llu unloaded, and failed %llu "
		     "requests.",
		     it->latency_ms, it->usual_latency_ms, it->origin_errors);
	line(page, "The card dropped %llu packets, and UDP sockets dropped %llu.", it->card_drops,
	     it->socket_drops);
	line(page, "The busiest CPU spent up to %llu%% of its time on receiving.",
	     it->softirq_percent);
	for (int i = 0; i < it->fault_count; i++)
		line(page, "Health failed: %s", it->faults[i].text);
}

static void tell_all(struct html *page, const struct attack_record *record)
{
	struct quantity origin = attack_time(record->began_ns);
	struct chart chart = {
		.curves = &(struct curve){ "passed", &record->curve },
		.count = 1,
		.noun = record->kind == ATTACK_OF_REQUESTS ? "Requests" : "Packets",
		.origin = origin.text,
		.fits_phones = true,
	};

	tell_outline(page, record);
	tell_vectors(page, record);
	tell_responses(page, record);
	tell_impact(page, record);
	if (page) {
		chart_draw(page, &chart);
	} else {
		putchar('\n');
		chart_print(&chart);
	}
}

static struct quantity title_of(const struct attack_record *record, const char *ifname)
{
	struct quantity title;

	snprintf(title.text, sizeof(title.text), "Attack %llu on %.16s, of %s", record->id, ifname,
		 attack_kind_names[record->kind]);
	return title;
}

void attack_print(const struct attack_record *record, const char *ifname)
{
	puts(title_of(record, ifname).text);
	tell_all(NULL, record);
}

int attack_write_page(const struct attack_record *record, const char *ifname, const char *path,
		      struct error *err)
{
	struct html page;

	html_begin(&page, title_of(record, ifname).text);
	tell_all(&page, record);
	return html_save(&page, path, err);
}
