/* The values of the match keys that describe a packet's own fields. */
#include <sodium.h>
#include <string.h>

#include "policy/keys/keys.h"
#include "policy/protocol.h"

int ranges_read(const struct field *field, const struct node *node, struct error *err)
{
	struct ports *ranges = field->value;
	int ret = node_expect(node, NODE_SCALAR, err);

	if (ret)
		return ret;
	ret = ports_add(ranges, node->text, err);
	if (ret && ranges->count == MAX_PORT_RANGES)
		return node_error(node, err, "more than %d separate ranges", MAX_PORT_RANGES);
	if (ret || ranges->ranges[ranges->count - 1].last > field->key->max)
		return node_error(node, err,
				  "\"%.64s\" is not a %s up to %llu, or a range from low to high "
				  "such as 40-60",
				  node->text, field->key->name, field->key->max);
	return 0;
}

int condition_read(const struct field *field, const struct node *node, struct error *err)
{
	int ret = key_read_boolean(field, node, err);

	field_set(field, field_get(field) ? CONDITION_TRUE : CONDITION_FALSE);
	return ret;
}

void condition_write(const struct field *field, struct writer *out)
{
	if (field_get(field))
		write_plain(out, field->key->name,
			    field_get(field) == CONDITION_TRUE ? "true" : "false");
}

const char *const tcp_flag_names[8] = { "fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr" };

static int read_flag(const struct field *field, const struct node *node, struct error *err)
{
	const struct tcp_flags_match *flags = field->object;
	int bit = node_word(node, "flag", WORDS(tcp_flag_names), err);

	if (bit < 0)
		return bit;
	field_set(field, field_get(field) | 1U << bit);
	if (flags->set & flags->unset)
		return node_error(node, err, "%s cannot be both set and unset",
				  tcp_flag_names[bit]);
	return 0;
}

static void write_flags(const struct field *field, struct writer *out)
{
	if (!field_get(field))
		return;
	write_open(out, field->key->name, '[');
	for (size_t bit = 0; bit < ARRAY_SIZE(tcp_flag_names); bit++)
		if (field_get(field) >> bit & 1)
			write_plain(out, NULL, tcp_flag_names[bit]);
	write_close(out, ']');
}

const struct key tcp_flags_keys[] = {
	{ "set", "Of fin, syn, rst, psh, ack, urg, ece and cwr.",
	  MEMBER(struct tcp_flags_match, set), read_flag, write_flags, .items = ITEMS_ANY },
	{ "unset", "Likewise.", MEMBER(struct tcp_flags_match, unset), read_flag, write_flags,
	  .items = ITEMS_ANY },
	{},
};

/* Refuses any protocol that was given beside TCP, and perhaps UDP. */
static int check_protocols(const struct field *field, const struct node *node, bool udp,
			   struct error *err)
{
	const struct match *match = field->object;

	for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
		if (protocols_have(match->protocols, protocol) && protocol != IPPROTO_TCP &&
		    !(udp && protocol == IPPROTO_UDP))
			return node_error(node->key, err,
					  "\"%s\" is for tcp%s, and protocol %s is given",
					  field->key->name, udp ? " and udp" : "",
					  protocol_format(protocol).text);
	return 0;
}

int tcp_flags_check(const struct field *field, const struct node *node, struct error *err)
{
	const struct tcp_flags_match *flags = field->value;

	if (!(flags->set | flags->unset))
		return node_error(node, err, "name a flag under \"set\" or \"unset\"");
	return check_protocols(field, node, false, err);
}

static int read_hex(const struct field *field, const struct node *node, struct error *err)
{
	struct payload_match *payload = field->object;
	int ret = node_expect(node, NODE_SCALAR, err);
	const char *text;
	size_t length;

	if (ret)
		return ret;
	text = node->text + (strncasecmp(node->text, "0x", 2) ? 0 : 2);
	if (sodium_hex2bin(payload->bytes, MAX_PAYLOAD_BYTES, text, strlen(text), " :", &length,
			   NULL) ||
	    !length)
		return node_error(node, err,
				  "\"%.64s\" is not 1 to %d bytes as pairs of hex digits",
				  node->text, MAX_PAYLOAD_BYTES);
	if (payload->offset + length > PAYLOAD_WINDOW)
		return node_error(node, err, "%zu bytes at offset %u end beyond the first %d",
				  length, payload->offset, PAYLOAD_WINDOW);
	payload->length = length;
	return 0;
}

/* Always quoted: other readers of YAML take some of these for numbers. */
static void write_hex(const struct field *field, struct writer *out)
{
	const struct payload_match *payload = field->object;
	char hex[2 * MAX_PAYLOAD_BYTES + 1], quoted[sizeof(hex) + 2];

	snprintf(quoted, sizeof(quoted), "\"%s\"",
		 sodium_bin2hex(hex, sizeof(hex), payload->bytes, payload->length));
	if (payload->length)
		write_plain(out, field->key->name, quoted);
}

const struct key payload_keys[] = {
	{ "offset", "From the payload's start; 0 by default.", MEMBER(struct payload_match, offset),
	  NUMBER(0, PAYLOAD_WINDOW - 1) },
	{ "hex", "Up to 16 bytes.", WHOLE_OBJECT, read_hex, write_hex, .required = true },
	{},
};

int payload_check(const struct field *field, const struct node *node, struct error *err)
{
	return check_protocols(field, node, true, err);
}
