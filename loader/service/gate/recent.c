#include "service/gate/recent.h"

#include <sodium.h>

#include "base/util.h"

#define MEMOS 65536
#define KEY_SETS 65536
#define KEY_WAYS 8

struct memo {
	__u64 name, value;
	time_t until_s;
};

struct key_use {
	__u32 source, key; /* fingerprints. A key that fits another's would get a bucket free */
	__u32 until_s;
};

struct recent {
	unsigned char secret[crypto_shorthash_KEYBYTES];
	struct memo memos[MEMO_KINDS][MEMOS];
	struct key_use keys[KEY_SETS][KEY_WAYS];
};

struct recent *recent_new(void)
{
	struct recent *recent = must(calloc(1, sizeof(*recent)));

	crypto_shorthash_keygen(recent->secret);
	return recent;
}

static __u64 hash_of(const struct recent *recent, __u64 first, __u64 second)
{
	const __u64 words[] = { first, second };
	__u64 hash;

	crypto_shorthash((__u8 *)&hash, (const __u8 *)words, sizeof(words), recent->secret);
	return hash;
}

__u64 recent_name(const struct recent *recent, const struct prefix *client, __u64 detail)
{
	struct prefix source = prefix_as_client(*client);

	return hash_of(recent, source.address.high, detail << 1 | source.ipv6);
}

void recent_write(struct recent *recent, enum memo_kind kind, __u64 name, __u64 value,
		  time_t until_s)
{
	recent->memos[kind][name % MEMOS] = (struct memo){ name, value, until_s };
}

bool recent_read(const struct recent *recent, enum memo_kind kind, __u64 name, time_t now_s,
		 __u64 *value)
{
	const struct memo *memo = &recent->memos[kind][name % MEMOS];

	*value = memo->value;
	return memo->name == name && memo->until_s > now_s;
}

/*
 * A source's keys all fall in KEYS_PER_SOURCE / KEY_WAYS sets, so it is bounded with no count. It
 * may push out another source's key, which costs that source nothing, but never one of its own.
 */
bool recent_take_key(struct recent *recent, __u64 name, __u64 key, time_t now_s, time_t until_s)
{
	__u64 hash = hash_of(recent, name, key);
	struct key_use *set = recent->keys[(name + hash % (KEYS_PER_SOURCE / KEY_WAYS)) % KEY_SETS];
	struct key_use wanted = { name >> 32, hash >> 32, until_s }, *place = NULL;

	for (struct key_use *it = set; it < set + KEY_WAYS; it++) {
		bool is_own = it->source == wanted.source && it->until_s > (__u32)now_s;

		if (is_own && it->key == wanted.key) {
			place = it;
			break;
		}
		if (!is_own && (!place || it->until_s < place->until_s))
			place = it;
	}
	if (place)
		*place = wanted;
	return place;
}
