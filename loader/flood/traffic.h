/* Any number of samples, in fixed memory. */
#pragma once

#include "maps/flood/samples.h"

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
/* Whether the program would charge the packet to that limit. */
bool limit_fits(const struct live_limit *limit, const struct pkt_sample *sample);

/* Packets a second, of those in @part that fit @signature, or of all for NULL. */
double traffic_rate(const struct traffic *traffic, const struct reservoir *part,
		    const struct signature *signature);
double traffic_evidence_rate(const struct traffic *traffic, enum evidence evidence);
/* SYNs a second that lead to no handshake, though something listens for them. */
double traffic_unfinished_rate(const struct traffic *traffic);
/* Packets a second that follow the first answer of their flows, at the signature's services. */
double traffic_follow_up_rate(const struct traffic *traffic, const struct signature *signature);
/* Takes out the strays that fit, and returns their rate. */
double traffic_remove(struct traffic *traffic, const struct live_limit *limit);
/* Whether any stray fits both. */
bool traffic_overlaps(const struct traffic *traffic, const struct live_limit *a,
		      const struct live_limit *b);
