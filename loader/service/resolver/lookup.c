/*
 * One address to its reverse names, and those back to addresses. Each lookup has a channel of
 * c-ares to itself. So it leaves from a new port, which a forger of answers would have to guess,
 * and follows /etc/resolv.conf as that is now.
 */
#define CARES_NO_DEPRECATED /* Debian 12's c-ares has none of the newer calls */
#include <ares.h>
#include <arpa/nameser.h>
#include <netdb.h>

#include "base/util.h"
#include "service/resolver/internal.h"

#define TRY_MS 2000
#define TRIES 2
/* With the rate of lookups, this bounds how many are in progress. */
#define DEADLINE_NS (12 * NS_PER_S)
#define MAX_NAMES 4
#define MAX_SOCKETS 8

struct lookup {
	struct event_base *loop;
	const struct policy *policy;
	lookup_listener *listener;
	void *context;
	ares_channel channel;
	struct event *timer, *sockets[MAX_SOCKETS];
	__u64 deadline_ns;
	int unanswered;
	struct lookup_result result;
	int name_count;
	struct claimed_name {
		struct lookup *lookup;
		__u64 groups;
	} names[MAX_NAMES];
};

static void finish(struct lookup *lookup)
{
	/* This fails whatever is unanswered, and closes the sockets. */
	if (lookup->channel)
		ares_destroy(lookup->channel);
	for (int i = 0; i < MAX_SOCKETS; i++)
		if (lookup->sockets[i])
			event_free(lookup->sockets[i]);
	event_free(lookup->timer);
	if (lookup->result.groups)
		lookup->result.outcome = LOOKUP_VERIFIED;
	lookup->listener(lookup->context, &lookup->result);
	free(lookup);
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
	struct lookup *lookup = context;
	struct timeval most = { .tv_sec = 1 }, next;

	if (lookup->unanswered)
		ares_process_fd(lookup->channel, what & EV_READ ? fd : ARES_SOCKET_BAD,
				what & EV_WRITE ? fd : ARES_SOCKET_BAD);
	if (!lookup->unanswered || time_ns(CLOCK_MONOTONIC) > lookup->deadline_ns)
		finish(lookup);
	else
		evtimer_add(lookup->timer, ares_timeout(lookup->channel, &most, &next));
}

static void on_socket_state(void *context, ares_socket_t fd, int reads, int writes)
{
	short what = (reads ? EV_READ : 0) | (writes ? EV_WRITE : 0);
	struct lookup *lookup = context;
	struct event **spare = NULL;

	for (struct event **it = lookup->sockets; it < lookup->sockets + MAX_SOCKETS; it++) {
		if (*it && event_get_fd(*it) == fd) {
			event_free(*it);
			*it = NULL;
		}
		if (!*it)
			spare = it;
	}
	if (!what || !spare)
		return;
	*spare = must(event_new(lookup->loop, fd, (short)(what | EV_PERSIST), on_event, lookup));
	event_add(*spare, NULL);
}

/* Returns whether it brought records. */
static bool take_status(struct lookup *lookup, int status)
{
	lookup->unanswered--;
	if (status != ARES_SUCCESS && status != ARES_ENOTFOUND && status != ARES_ENODATA &&
	    status != ARES_EBADNAME)
		lookup->result.outcome = LOOKUP_FAILED;
	return status == ARES_SUCCESS;
}

static void on_addresses(void *context, int status, int timeouts, unsigned char *answer, int size)
{
	const struct claimed_name *name = context;
	struct lookup_result *result = &name->lookup->result;
	struct hostent *found = NULL;

	if (!take_status(name->lookup, status))
		return;
	if (result->host.ipv6)
		ares_parse_aaaa_reply(answer, size, &found, NULL, NULL);
	else
		ares_parse_a_reply(answer, size, &found, NULL, NULL);
	if (!found)
		return;
	for (char **bytes = found->h_addr_list; *bytes; bytes++) {
		struct prefix address = prefix_from_bytes(*bytes, result->host.ipv6);

		if (!host_compare(&address, &result->host))
			result->groups |= name->groups;
	}
	ares_free_hostent(found);
}

/* Whoever holds an address chooses its reverse name, so the domain itself must confirm it. */
static void confirm(struct lookup *lookup, const char *name)
{
	__u64 groups = policy_groups_of_name(lookup->policy, name);
	struct claimed_name *claimed = &lookup->names[lookup->name_count];

	if (!groups || lookup->name_count == MAX_NAMES)
		return;
	if (!lookup->name_count++)
		lookup->result.outcome = LOOKUP_FORGED;
	*claimed = (struct claimed_name){ lookup, groups };
	lookup->unanswered++;
	ares_query(lookup->channel, name, ns_c_in, lookup->result.host.ipv6 ? ns_t_aaaa : ns_t_a,
		   on_addresses, claimed);
}

static void on_names(void *context, int status, int timeouts, unsigned char *answer, int size)
{
	struct lookup *lookup = context;
	struct hostent *found;

	if (!take_status(lookup, status) ||
	    ares_parse_ptr_reply(answer, size, NULL, 0, AF_UNSPEC, &found) != ARES_SUCCESS)
		return;
	/* The aliases are all the names, the first included. */
	for (char **name = found->h_aliases; *name; name++)
		confirm(lookup, *name);
	ares_free_hostent(found);
}

static void ask_for_names(struct lookup *lookup)
{
	char name[sizeof("0.") * 32 + sizeof("ip6.arpa")], *end = name;
	const struct prefix *host = &lookup->result.host;
	__u8 bytes[16];

	prefix_to_bytes(host, bytes);
	for (int i = host->length / CHAR_BIT - 1; i >= 0; i--)
		if (host->ipv6)
			end += sprintf(end, "%x.%x.", bytes[i] & 0xf, bytes[i] >> 4);
		else
			end += sprintf(end, "%u.", bytes[i]);
	sprintf(end, "%s.arpa", host->ipv6 ? "ip6" : "in-addr");
	lookup->unanswered++;
	ares_query(lookup->channel, name, ns_c_in, ns_t_ptr, on_names, lookup);
}

void lookup_start(struct event_base *loop, const struct policy *policy, const struct prefix *host,
		  lookup_listener *listener, void *context)
{
	struct lookup *lookup = must(malloc(sizeof(*lookup)));
	struct ares_options options = { .timeout = TRY_MS,
					.tries = TRIES,
					.sock_state_cb = on_socket_state,
					.sock_state_cb_data = lookup };

	*lookup = (struct lookup){ loop,
				   policy,
				   listener,
				   context,
				   .deadline_ns = time_ns(CLOCK_MONOTONIC) + DEADLINE_NS,
				   .result = { *host, .outcome = LOOKUP_OTHER } };
	lookup->timer = must(evtimer_new(loop, on_event, lookup));
	if (ares_init_options(&lookup->channel, &options,
			      ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB))
		lookup->result.outcome = LOOKUP_FAILED;
	else
		ask_for_names(lookup);
	event_active(lookup->timer, EV_TIMEOUT, 0);
}
