/* Writing arrivals as pcap. A dump may be NULL, for no path, and then nothing is written. */
#pragma once

#include "replay/input/feed.h"

struct pcap_dumper;

int dump_open(const char *path, struct pcap_dumper **dump, struct error *err);
void dump_write(struct pcap_dumper *dump, const struct arrival *arrival);
int dump_close(const char *path, struct pcap_dumper *dump, struct error *err);
