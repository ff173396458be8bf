#include "service/origin/waiting.h"

void waiting_init(struct waiting *waiting)
{
	for (int rank = 0; rank < RANKS; rank++)
		TAILQ_INIT(&waiting->ranks[rank]);
	TAILQ_INIT(&waiting->expired);
}

static void count(struct waiting *waiting, const struct entry *entry, int sign)
{
	waiting->count += sign;
	waiting->work_s[entry->rank.standing] += sign * entry_cost_s(entry);
	if (!entry_is_steady(entry))
		waiting->unsure_work_s += sign * entry_cost_s(entry);
}

void waiting_add(struct waiting *waiting, struct entry *entry, double now_s)
{
	entry->state = ENTRY_WAITING;
	entry->began_s = now_s;
	TAILQ_INSERT_TAIL(&waiting->ranks[entry->rank.order], entry, link);
	count(waiting, entry, 1);
}

void waiting_remove(struct waiting *waiting, struct entry *entry)
{
	if (entry->state == ENTRY_EXPIRED) {
		TAILQ_REMOVE(&waiting->expired, entry, link);
		return;
	}
	TAILQ_REMOVE(&waiting->ranks[entry->rank.order], entry, link);
	count(waiting, entry, -1);
}

void waiting_expire(struct waiting *waiting, struct entry *entry)
{
	waiting_remove(waiting, entry);
	entry->state = ENTRY_EXPIRED;
	TAILQ_INSERT_TAIL(&waiting->expired, entry, link);
}

void waiting_trim(struct waiting *waiting, int most)
{
	for (int rank = RANKS - 1; waiting->count > most; rank--)
		while (waiting->count > most && !TAILQ_EMPTY(&waiting->ranks[rank]))
			waiting_expire(waiting, TAILQ_FIRST(&waiting->ranks[rank]));
}

double waiting_work_s(const struct waiting *waiting, enum standing last)
{
	double work_s = 0;

	for (enum standing standing = 0; standing <= last; standing++)
		work_s += waiting->work_s[standing];
	return work_s;
}
