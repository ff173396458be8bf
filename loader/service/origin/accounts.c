#include "service/origin/accounts.h"

#include <math.h>
#include <stddef.h>

static __u32 tag_of(__u64 name)
{
	return name >> 32 | 1;
}

struct account *accounts_find(struct accounts *accounts, __u64 name, double now_s)
{
	struct account *set = accounts->sets[name % ACCOUNT_SETS];

	for (struct account *account = set; account < set + ACCOUNT_WAYS; account++) {
		if (account->tag != tag_of(name))
			continue;
		if (account->usage_s > 0)
			account->usage_s *= expf((float)((account->used_s - now_s) / USAGE_FADE_S));
		account->used_s = now_s;
		return account;
	}
	return NULL;
}

/* A strain can always use the first way of a set, so that it has some room for its newcomers. */
struct account *accounts_open(struct accounts *accounts, __u64 name, bool spares_regulars,
			      double now_s)
{
	struct account *set = accounts->sets[name % ACCOUNT_SETS], *oldest = set;
	struct account *found = accounts_find(accounts, name, now_s);

	if (found)
		return found;
	for (struct account *account = set + 1; account < set + ACCOUNT_WAYS; account++)
		if (account->used_s <= oldest->used_s &&
		    !(spares_regulars && account->regular_since_s > 0))
			oldest = account;
	*oldest = (struct account){ .tag = tag_of(name), .used_s = now_s };
	return oldest;
}
