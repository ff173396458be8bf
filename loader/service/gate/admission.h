/* The gate's side of protecting an origin: what the controller in service/origin/ is told. */
#pragma once

#include "service/gate/request.h"
#include "service/origin/origin.h"

struct gate_worker;

/* What a request that waits is given when its turn comes. */
typedef void turn_listener(void *owner, struct origin_decision decision);

/* @memory is a descriptor from strain_open_memory(); @logged, the channel from the watcher. */
int admission_start(struct gate_worker *worker, int memory, int logged, turn_listener *on_turn,
		    struct error *err);

/* For a request that the limits have admitted. It may be shed, or left waiting. */
void admission_decide(struct gate_worker *worker, struct gate_request *request);
/* Gives the judgement that follows from @decision. */
void admission_apply(struct gate_request *request, struct origin_decision decision);
/* Once each request that was left waiting has its owner: lets go those whose turn has come. */
void admission_release(struct gate_worker *worker);

void admission_answered(struct gate_worker *worker, __u64 ticket, struct origin_answer answer);
