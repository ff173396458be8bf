#include "replay/dump.h"

#include <errno.h>
#include <pcap/pcap.h>

#include "base/util.h"

int dump_open(const char *path, struct pcap_dumper **dump, struct error *err)
{
	pcap_t *link = must(pcap_open_dead_with_tstamp_precision(DLT_EN10MB, 1 << 18,
								 PCAP_TSTAMP_PRECISION_NANO));
	int ret = 0;

	*dump = path ? pcap_dump_open(link, path) : NULL;
	if (path && !*dump)
		ret = error_set(err, -EIO, "cannot write %s", pcap_geterr(link));
	pcap_close(link);
	return ret;
}

void dump_write(struct pcap_dumper *dump, const struct arrival *arrival)
{
	struct pcap_pkthdr header = { { arrival->at_ns / NS_PER_S, arrival->at_ns % NS_PER_S },
				      arrival->length - arrival->unsaved,
				      arrival->length };

	if (dump)
		pcap_dump((u_char *)dump, &header, arrival->frame);
}

int dump_close(const char *path, struct pcap_dumper *dump, struct error *err)
{
	bool failed = dump && (pcap_dump_flush(dump) || ferror(pcap_dump_file(dump)));

	if (dump)
		pcap_dump_close(dump);
	return failed ? error_set(err, -EIO, "cannot write all of %s", path) : 0;
}
