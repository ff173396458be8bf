/* Reading a frame as its receiver would, by code that shares nothing with the program. */
#pragma once

#include "tests/support/frame.h"

__u32 wire_number(const __u8 *bytes, int size);

/* The length that the IP header gives what follows it. */
__u32 wire_transport_bytes(const struct frame *frame);

/* Fills in the IPv4 and TCP checksums, or checks those and UDP's. */
void wire_set_checksums(struct frame *frame);
bool wire_checksums_hold(const struct frame *frame);

/*
 * Whether @reply, whose offsets are those of @cause, is a whole and valid packet back to its
 * sender, under the same tags, and no longer than it.
 */
bool wire_is_reply(const struct frame *reply, const struct frame *cause);

/* The same packet, going the other way. */
struct frame wire_reversed(const struct frame *frame);
