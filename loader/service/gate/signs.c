/* When the gate is not doing its job, and what the operator can do about it. */
#include "base/util.h"
#include "kernel/state/top_talkers.h"
#include "service/gate/internal.h"

#define SIGN_NS (30 * NS_PER_S)
/* A sender of so many packets to the site did more than knock. */
#define VISIT_PACKETS 10
/* So many from such senders held some request. */
#define UNASKED_PACKETS 200
/* So many such senders are more than a scanner or two. */
#define UNASKED_VISITORS 8
/* The shipped recipes check on the gate every second, so a longer silence is no accident. */
#define OUT_OF_TOUCH_NS (3 * NS_PER_S)
#define LOOKED_AT_TALKERS 64

static const char *const remedies[GATE_SIGNS] = {
	[SIGN_WORKER_STUCK] = "its worker stopped answering and was replaced; requests passed "
			      "unchecked meanwhile",
	[SIGN_NAMELESS] = "requests come without the client's address or their URI, and count as "
			  "one client's; use the shipped recipe for the web server",
	[SIGN_OLD_SNIPPET] = "nginx asks by the snippet of version 0.2.0, which can switch off a "
			     "site's login; install libnginx-mod-http-xdplimit, replace each "
			     "'include snippets/xdplimit.conf;' with 'xdplimit ADDRESS;', where "
			     "ADDRESS is gate.listen, and reload nginx",
	[SIGN_PASSWORD_FIRST] = "Caddy checks passwords before it asks, so wrong ones are not "
				"limited; write 'order forward_auth before basicauth' in its "
				"global options",
	[SIGN_NO_ANSWERS] = "\"watch\" has no log, and a web server that asks by HTTP reports no "
			    "answers; name its log in \"watch\"",
	[SIGN_PAGE_TOO_LARGE] = "a page does not fit in one of HAProxy's buffers, so the built-in "
				"one is sent; shorten it, or raise tune.bufsize",
};

void gate_sign_raise(struct gate_signs *signs, enum gate_sign sign,
		     const struct gate_report *report)
{
	struct error *text = &signs->texts[sign];

	signs->until_ns[sign] = time_ns(CLOCK_MONOTONIC) + SIGN_NS;
	if (sign == SIGN_PROGRAM_FAILS)
		error_system(text, -report->error,
			     "every request passes, since the program cannot be asked");
	else if (sign == SIGN_UNCHECKED)
		error_write(text, NULL,
			    "nginx let %llu requests pass unchecked while the gate did not answer; "
			    "its error log says when",
			    report->unchecked);
	else if (sign == SIGN_STRANGER)
		error_write(text, NULL,
			    "it turned away %s; if that is the web server, add it to \"trusted\"",
			    prefix_format(&report->stranger).text);
	else if (sign == SIGN_RELAYED)
		error_write(text, NULL,
			    "most requests are relayed by %s, whose clients it cannot tell apart; "
			    "have the web server use their own addresses, as nginx's realip does",
			    prefix_format(&report->relay).text);
	else
		error_write(text, NULL, "%s", remedies[sign]);
}

struct site_traffic {
	__u64 packets;
	__u64 new_visitors, new_packets; /* of senders that came after the last question */
};

static struct site_traffic site_traffic_read(const struct generation *gen, __u64 quiet_since_ns)
{
	struct top_talker talkers[LOOKED_AT_TALKERS];
	size_t count = top_talkers_read(gen, talkers, LOOKED_AT_TALKERS);
	struct site_traffic traffic = {};

	for (const struct top_talker *it = talkers; it < talkers + count; it++) {
		if (it->passed < VISIT_PACKETS || it->refused ||
		    !ports_contain(&gen->policy->gate.ports, it->ports[0].port))
			continue;
		traffic.packets += it->passed;
		if (it->since_ns > quiet_since_ns) {
			traffic.new_visitors++;
			traffic.new_packets += it->passed;
		}
	}
	return traffic;
}

/*
 * For a second with no question. Packets alone prove little, since they may be a download's or a
 * WebSocket's. So they count only if no web server is in touch, or if they are newcomers'.
 */
static bool is_bypassed(struct gate_signs *signs, const struct generation *gen,
			const struct gate_report *report)
{
	struct site_traffic traffic = site_traffic_read(gen, signs->quiet_since_ns);
	__u64 now_ns = time_ns(CLOCK_MONOTONIC);

	if (signs->has_baseline && traffic.packets > signs->site_packets)
		signs->unheard_packets += traffic.packets - signs->site_packets;
	signs->site_packets = traffic.packets;
	signs->has_baseline = true;
	if (report->modules || report->health_checks) {
		signs->heard_ns = now_ns;
		signs->unheard_packets = 0;
	}

	if (!signs->was_asked)
		return traffic.new_packets >= UNASKED_PACKETS;
	if (signs->unheard_packets >= UNASKED_PACKETS && now_ns > signs->heard_ns + OUT_OF_TOUCH_NS)
		return true;
	/* An nginx that still has the directive may be serving locations where it is off. */
	return !report->modules && traffic.new_visitors >= UNASKED_VISITORS &&
	       traffic.new_packets >= UNASKED_PACKETS;
}

void gate_signs_read(struct gate_signs *signs, const struct generation *gen,
		     const struct gate_report *report)
{
	__u32 raised = report->signs;
	__u64 requests = 0;

	for (int i = 0; i < GATE_ANSWERS; i++)
		requests += report->answers[i];
	if (2 * report->relayed > requests)
		raised |= 1U << SIGN_RELAYED;
	for (int sign = 0; sign < GATE_SIGNS; sign++)
		if (raised >> sign & 1)
			gate_sign_raise(signs, sign, report);

	if (!requests) {
		signs->bypassed |= is_bypassed(signs, gen, report);
		return;
	}
	signs->quiet_since_ns = signs->heard_ns = time_ns(CLOCK_MONOTONIC);
	signs->has_baseline = false;
	signs->unheard_packets = 0;
	signs->was_asked = true;
	signs->bypassed = false;
}

void gate_signs_follow(struct gate_signs *signs)
{
	for (int sign = 0; sign < GATE_SIGNS; sign++)
		signs->until_ns[sign] = 0;
}

void gate_signs_diagnose(const struct gate_signs *signs, const struct gate_section *section,
			 struct faults *faults)
{
	for (int sign = 0; sign < GATE_SIGNS; sign++)
		if (signs->until_ns[sign] > time_ns(CLOCK_MONOTONIC))
			faults_add(faults, "gate", "gate: %s", signs->texts[sign].text);
	if (signs->bypassed)
		faults_add(faults, "gate",
			   "gate: the site has visitors, and its web server has %s %s about %s; in "
			   "nginx write 'xdplimit %s;', and elsewhere use the shipped recipe",
			   signs->was_asked ? "stopped asking" : "never asked",
			   section->listener.listen, signs->was_asked ? "them" : "one",
			   section->listener.listen);
}
