#include "service/dynset_feed.h"

#include "base/util.h"

struct subscriber {
	mark_listener *listener;
	void *context;
	struct event *timer;
};

struct mark_feed {
	struct marks_watch *watch;
	__u64 identity; /* of the kernel state that it watches */
	bool failing;
	struct subscriber subscribers[MAX_SERVICES];
	int count;
};

static void tell_all(const struct mark *mark, enum mark_change change, void *context)
{
	const struct mark_feed *feed = context;

	for (int i = 0; i < feed->count; i++)
		feed->subscribers[i].listener(mark, change, feed->subscribers[i].context);
}

static void update(struct host *host, typeof(marks_watch_poll) *how)
{
	struct mark_feed *feed = host->mark_feed;
	struct error err;
	int ret;

	/* Services are being stopped because the state was replaced: its marks were not lifted. */
	if (host->inst.gen->manifest->secret.identity != feed->identity)
		return;
	ret = how(feed->watch, host->inst.gen, tell_all, feed, &err);
	if (ret && !feed->failing)
		host->say("%s: %s", host->ifname, err.text);
	feed->failing |= !!ret;
}

static void on_timer(evutil_socket_t fd, short what, void *host)
{
	update(host, marks_watch_poll);
}

void mark_feed_catch_up(struct host *host)
{
	update(host, marks_watch_look);
}

static void free_if_unused(struct host *host)
{
	if (host->mark_feed->count)
		return;
	marks_watch_free(host->mark_feed->watch);
	free(host->mark_feed);
	host->mark_feed = NULL;
}

int mark_feed_join(struct host *host, unsigned int poll_ms, mark_listener *listener, void *context,
		   struct error *err)
{
	struct mark_feed *feed = host->mark_feed;
	int ret;

	if (!feed) {
		feed = host->mark_feed = must(calloc(1, sizeof(*feed)));
		feed->watch = marks_watch_new();
		feed->identity = host->inst.gen->manifest->secret.identity;
	}
	ret = marks_watch_look(feed->watch, host->inst.gen, feed->count ? tell_all : NULL, feed,
			       err);
	if (!ret)
		feed->subscribers[feed->count++] =
			(struct subscriber){ listener, context,
					     loop_every(host->loop, poll_ms, on_timer, host) };
	free_if_unused(host);
	return ret;
}

void mark_feed_leave(struct host *host, void *context)
{
	struct mark_feed *feed = host->mark_feed;

	for (int i = 0; i < feed->count; i++) {
		if (feed->subscribers[i].context == context) {
			event_free(feed->subscribers[i].timer);
			feed->subscribers[i] = feed->subscribers[--feed->count];
		}
	}
	free_if_unused(host);
}

const struct marks_watch *mark_feed_watch(const struct host *host)
{
	return host->mark_feed->watch;
}
