/* The service that records attacks, and tells of them. It runs under every policy. */
#pragma once

#include "service/attacks/requests.h"
#include "service/daemon.h"

/* It finds floods of packets by itself. Those who see requests call these, once a second. */
void attacks_note_requests(struct daemon *daemon, const struct request_second *second);
void attacks_note_shedding(struct daemon *daemon, const struct shedding_note *note);
