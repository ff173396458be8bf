#include "tests/support/mmdb_writer.h"

#include <endian.h>
#include <string.h>

#include "base/util.h"
#include "policy/lists/ranges.h"

#define ASN_KEY "autonomous_system_number"
#define RECORD_BYTES (1 + sizeof(ASN_KEY) + 5)
#define GAP_BYTES 16

/* The control bytes of the format's types, without a size. */
enum type {
	STRING = 2 << 5,
	UINT16 = 5 << 5,
	UINT32 = 6 << 5,
	MAP = 7 << 5
};

static __u32 add_node(struct mmdb_writer *writer)
{
	writer->nodes = array_grow(writer->nodes, writer->count, sizeof(*writer->nodes));
	memset(writer->nodes[writer->count], 0, sizeof(*writer->nodes));
	return writer->count++;
}

__u32 *mmdb_writer_add(struct mmdb_writer *writer, struct prefix network, __u32 asn)
{
	u128 bits = address_number(network.address) >> (network.ipv6 ? 0 : 96);
	int length = network.length + (network.ipv6 ? 0 : 96);
	__u32 node = writer->count ? 0 : add_node(writer);

	for (; length > 1; length--, bits <<= 1) {
		__u32 next = writer->nodes[node][bits >> 127] ?: add_node(writer);

		node = writer->nodes[node][bits >> 127] = next;
	}
	writer->nodes[node][bits >> 127] = MMDB_WRITER_ASN | asn;
	return &writer->nodes[node][bits >> 127];
}

static void put_string(FILE *file, const char *text)
{
	fprintf(file, "%c%s", STRING | (int)strlen(text), text);
}

static void put_number(FILE *file, const char *key, enum type type, __u32 number)
{
	int bytes = type == UINT16 ? 2 : 4;

	put_string(file, key);
	fputc((int)type | bytes, file);
	while (bytes--)
		fputc((__u8)(number >> 8 * bytes), file);
}

FILE *mmdb_writer_finish(struct mmdb_writer *writer, __u32 asns)
{
	static const char rest[] = "\x49languages\x00\x04\x4b"
				   "description\xe0\x4b"
				   "build_epoch\x01\x02\x01";
	FILE *file = must(tmpfile());

	for (size_t i = 0; i < 2UL * writer->count; i++) {
		__u32 record = writer->nodes[i / 2][i % 2];

		if (record & MMDB_WRITER_ASN)
			record = writer->count + GAP_BYTES +
				 (record & ~MMDB_WRITER_ASN) * RECORD_BYTES;
		fwrite(&(__be32){ htobe32(record ?: writer->count) }, 4, 1, file);
	}
	fwrite((char[GAP_BYTES]){}, GAP_BYTES, 1, file);
	for (__u32 asn = 0; asn < asns; asn++) {
		fputc(MAP | 1, file);
		put_number(file, ASN_KEY, UINT32, asn);
	}
	fprintf(file, "\xab\xcd\xefMaxMind.com%c", MAP | 9);
	put_number(file, "node_count", UINT32, writer->count);
	put_number(file, "record_size", UINT16, 32);
	put_number(file, "ip_version", UINT16, 6);
	put_number(file, "binary_format_major_version", UINT16, 2);
	put_number(file, "binary_format_minor_version", UINT16, 0);
	put_string(file, "database_type");
	put_string(file, "Test-ASN");
	fwrite(rest, sizeof(rest) - 1, 1, file);
	fflush(file);
	free(writer->nodes);
	*writer = (struct mmdb_writer){};
	return file;
}
