/* Writes MaxMind DB files, faster than the Perl writer and also ones that it would refuse to. */
#pragma once

#include <stdio.h>

#include "base/address.h"

/* Start it zeroed. It is an IPv6 tree of 32-bit records, with IPv4 under ::/96. */
struct mmdb_writer {
	__u32 (*nodes)[2]; /* 0 for nothing, a node's number, or MMDB_WRITER_ASN and an ASN */
	__u32 count;
};

#define MMDB_WRITER_ASN (1U << 31)

/* Networks must not overlap. Returns the record, which is good until the next call. */
__u32 *mmdb_writer_add(struct mmdb_writer *writer, struct prefix network, __u32 asn);

/* A temporary file in the shape of GeoLite2-ASN, with ASNs below @asns. Frees the writer. */
FILE *mmdb_writer_finish(struct mmdb_writer *writer, __u32 asns);
