/* What is remembered of one attack. All of its text is printable ASCII, wherever it came from. */
#pragma once

#include <jansson.h>

#include "replay/report.h"

#define MAX_VECTORS 8
#define MAX_RESPONSES 24
#define MAX_RECORDED_FAULTS 4
#define MAX_ATTACK_ID 999999999
/* So long after its last pulse, an attack has ended. */
#define DEFAULT_QUIET_MS 45000
/* The record of an attack that goes on is at most this old. */
#define RECORD_SAVE_NS (5 * NS_PER_S)

enum attack_kind {
	ATTACK_OF_PACKETS,
	ATTACK_OF_REQUESTS,
};

extern const char *const attack_kind_names[ATTACK_OF_REQUESTS + 1];

/* A part of the attack that has one signature. */
struct attack_vector {
	char description[sizeof(((struct live_limit *)0)->text)];
	__u64 peak_per_s;
};

/* What was done about it, and why. */
struct attack_response {
	char limit[NAME_SIZE];
	char action[16];
	char reason[192];
	__u64 refused; /* or observed */
};

/* How the service fared while the flood came. Lulls do not count. */
struct attack_impact {
	__u64 passed;	    /* to the victim, in all */
	__u64 flood_passed; /* those of them that fit a signature */
	__u64 established;  /* those that belong to connections */
	__u64 handshakes;   /* that were completed */
	__u64 card_drops, socket_drops;
	__u64 softirq_percent; /* the most, on any one CPU */
	__u64 latency_ms, usual_latency_ms, origin_errors;
	int fault_count;
	struct fault faults[MAX_RECORDED_FAULTS];
};

struct attack_record {
	__u64 id; /* from 1, for each interface */
	enum attack_kind kind;
	__u64 began_ns, last_ns; /* on the wall clock: when its flood was first and last seen */
	__u64 quiet_ms;
	bool has_ended;
	bool is_interrupted;  /* no service watched it end */
	bool is_spread;	      /* over many addresses */
	struct prefix victim; /* of length 0 if none is known */
	__u64 peak_per_s, peak_bits_per_s;
	__u64 refused;
	__u64 pulses;
	int vector_count, response_count;
	struct attack_vector vectors[MAX_VECTORS];
	struct attack_response responses[MAX_RESPONSES];
	struct attack_impact impact;
	struct timeline curve; /* all that came for the victim; its times count from began_ns */
};

/* Each of these merges with an entry that says the same, and drops what there is no room for. */

/* Returns its index, or -ENOSPC. */
int attack_add_vector(struct attack_record *record, const char *description, __u64 per_s);
void attack_add_response(struct attack_record *record, const char *limit, const char *action,
			 const char *reason, __u64 refused);
void attack_add_fault(struct attack_record *record, const char *check, const char *text);

/* Its largest vector's. */
const char *attack_description(const struct attack_record *record);

/* Whether its curve stops in a flood, with no calm after it. */
bool attack_may_go_on(const struct attack_record *record);

/* It ends with its last flood, and so does its curve, but for a few bins of calm. */
void attack_end(struct attack_record *record);

/* The fields of a list's entry, and of an event. */
json_t *attack_summary_json(const struct attack_record *record);
/* Those and the rest, as they are stored. */
json_t *attack_to_json(const struct attack_record *record);
/* Returns false if it is damaged. */
bool attack_from_json(json_t *json, struct attack_record *record);
