/* All that floods are found, judged and limited with, in one map: a program may use only 64. */
#pragma once

#include "maps/flood/host.h"
#include "maps/flood/request_report.h"
#include "maps/flood/samples.h"
#include "maps/tcp/cookie.h"

/* Each part has sets of its own, so that a flood of one kind pushes out no note of another. */
enum note_part {
	NOTES_OF_DESTINATIONS,
	NOTES_OF_CLIENTS,
	NOTES_OF_STRANGERS,
	NOTES_OF_RATES,
	NOTE_PARTS,
};

#define NOTE_SETS 4096

struct floods {
	struct set notes[NOTE_PARTS * NOTE_SETS]; /* see bpf/flow/notes.h */
	struct samples samples;
	struct live_limits live;
	struct host host;
	struct cookies cookies;
	struct request_report requests;
};

ASSERT_SIZE(struct floods, 3839696);
