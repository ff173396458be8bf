#include "service/http/meter.h"

#include <string.h>

#include "base/util.h"
#include "service/responder/client_address.h"
#include "service/worker.h"

/* All the clients that asked too little to keep a row. */
#define OTHERS "others"

struct meter {
	struct tally clients; /* each as the bytes of its struct prefix, until it is reported */
	struct tally paths;
};

static void fade(struct hits *hits)
{
	hits->score -= howmany(hits->score, 4);
	hits->passed_per_s = hits->refused_per_s = 0;
}

static void end_second(struct tally *tally, struct hits top[TOP_REQUESTS])
{
	tally_top(tally, top, TOP_REQUESTS);
	for (struct tally_row *row = tally->rows; row < tally->rows + TALLY_ROWS; row++) {
		row->weight -= howmany(row->weight, 4);
		fade(&row->hits);
	}
}

/* In a swarm, the heaviest client is an honest one, and must not be shown as the cause. */
static void show_others(struct hits *others, struct hits top[TOP_REQUESTS])
{
	if (others->score > top[0].score) {
		memmove(top + 1, top, (TOP_REQUESTS - 1) * sizeof(*top));
		top[0] = *others;
		top[0].length = strlen(OTHERS);
		memcpy(top[0].text, OTHERS, top[0].length);
	}
	fade(others);
}

static void spell_out(struct hits *client)
{
	struct quantity name;
	struct prefix source;

	memcpy(&source, client->text, sizeof(source));
	name = prefix_format(&source);
	client->length = strlen(name.text);
	memcpy(client->text, name.text, client->length);
}

static void report(evutil_socket_t fd, short what, void *context)
{
	struct meter *meter = context;
	struct top_requests top;

	end_second(&meter->clients, top.clients);
	end_second(&meter->paths, top.paths);
	for (int i = 0; i < TOP_REQUESTS && top.clients[i].length; i++)
		spell_out(&top.clients[i]);
	show_others(&meter->clients.others, top.clients);
	message_send(WORKER_CHANNEL, &top, sizeof(top), -1);
}

struct meter *meter_start(struct event_base *loop)
{
	struct meter *meter = must(calloc(1, sizeof(*meter)));

	loop_every(loop, 1000, report, meter);
	report(-1, 0, meter);
	return meter;
}

void meter_count(struct meter *meter, const struct prefix *host, struct slice path, bool refused)
{
	struct prefix client = prefix_as_client(*host);

	client = client_address_source(client.address, client.ipv6);
	tally_count(&meter->clients, (struct slice){ (const char *)&client, sizeof(client) },
		    refused);
	tally_count(&meter->paths, path, refused);
}
