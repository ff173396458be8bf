/* Any number of samples, in fixed memory. */
#pragma once

#include "maps/samples.h"

/* Recognises conversations where the program cannot: in a capture, or if it follows no flows. */
struct flow_cache;

/* Free it with free(). */
struct flow_cache *flow_cache_new(void);

/* @cache is NULL if the sample's own flags tell. @traffic is NULL for a packet that was sent. */
void traffic_add(struct traffic *traffic, struct flow_cache *cache,
		 const struct pkt_sample *sample);
void traffic_clear(struct traffic *traffic);

/* Once @baseline covers @most_ns, all that it holds counts half as much as what follows. */
void traffic_learn(struct traffic *baseline, const struct traffic *more, __u64 most_ns);

bool signature_fits(const struct signature *signature, const struct pkt_sample *sample);

/* Packets a second, of those in @part that fit @signature, or of all for NULL. */
double traffic_rate(const struct traffic *traffic, const struct reservoir *part,
		    const struct signature *signature);
/* Takes out the strays that fit, and returns their rate. */
double traffic_remove(struct traffic *traffic, const struct signature *signature);
