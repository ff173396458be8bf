/*
 * Reading and writing the sections of policy/services.h. A writer skips a section that is
 * absent.
 */
#pragma once

#include "policy/reader.h"
#include "policy/yaml/writer.h"

typedef void section_writer(struct writer *writer, const struct policy *policy);

/* Nothing if there are none. */
void write_ports(struct writer *writer, const char *key, const struct ports *ports);

node_reader metrics_read, events_read, responder_read, watch_read, cluster_read;
section_writer metrics_write, events_write, responder_write, watch_write, cluster_write;

/* Keys of `watch`, read after `log`. */
node_reader breakers_read, backpressures_read;
section_writer overload_write;
