#include "service/dynset_feed.h"

#include "base/util.h"

struct subscriber {
	dynset_listener *listener;
	void *context;
	struct event *timer;
};

struct dynset_feed {
	struct dynset_changes *watch;
	__u64 identity; /* of the kernel state that it watches */
	bool failing;
	struct subscriber subscribers[MAX_SERVICES];
	int count;
};

static void tell_all(const struct dynset_entry *entry, enum dynset_change change, void *context)
{
	const struct dynset_feed *feed = context;

	for (int i = 0; i < feed->count; i++)
		feed->subscribers[i].listener(entry, change, feed->subscribers[i].context);
}

static void update(struct daemon *daemon, typeof(dynset_changes_poll) *how)
{
	struct dynset_feed *feed = daemon->dynset_feed;
	struct error err;
	int ret;

	/* Services are being stopped because the state was replaced: its entries were not lifted.
	 */
	if (daemon->inst.gen->identity != feed->identity)
		return;
	ret = how(feed->watch, daemon->inst.gen, tell_all, feed, &err);
	if (ret && !feed->failing)
		say("%s: %s", daemon->ifname, err.text);
	feed->failing |= !!ret;
}

static void on_timer(evutil_socket_t fd, short what, void *daemon)
{
	update(daemon, dynset_changes_poll);
}

void dynset_feed_catch_up(struct daemon *daemon)
{
	update(daemon, dynset_changes_scan);
}

static void free_if_unused(struct daemon *daemon)
{
	if (daemon->dynset_feed->count)
		return;
	dynset_changes_free(daemon->dynset_feed->watch);
	free(daemon->dynset_feed);
	daemon->dynset_feed = NULL;
}

int dynset_feed_join(struct daemon *daemon, unsigned int poll_ms, dynset_listener *listener,
		     void *context, struct error *err)
{
	struct dynset_feed *feed = daemon->dynset_feed;
	int ret;

	if (!feed) {
		feed = daemon->dynset_feed = must(calloc(1, sizeof(*feed)));
		feed->watch = dynset_changes_new();
		feed->identity = daemon->inst.gen->identity;
	}
	ret = dynset_changes_scan(feed->watch, daemon->inst.gen, feed->count ? tell_all : NULL,
				  feed, err);
	if (!ret)
		feed->subscribers[feed->count++] =
			(struct subscriber){ listener, context,
					     loop_every(daemon->loop, poll_ms, on_timer, daemon) };
	free_if_unused(daemon);
	return ret;
}

void dynset_feed_leave(struct daemon *daemon, void *context)
{
	struct dynset_feed *feed = daemon->dynset_feed;

	for (int i = 0; i < feed->count; i++) {
		if (feed->subscribers[i].context == context) {
			event_free(feed->subscribers[i].timer);
			feed->subscribers[i] = feed->subscribers[--feed->count];
		}
	}
	free_if_unused(daemon);
}

const struct dynset_changes *dynset_feed_changes(const struct daemon *daemon)
{
	return daemon->dynset_feed->watch;
}
