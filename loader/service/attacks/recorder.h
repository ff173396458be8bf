/* The service that records attacks, and tells of them. It runs under every policy. */
#pragma once

#include "service/attacks/requests.h"
#include "service/daemon.h"

/* It finds floods of packets by itself. The gate calls this once a second. */
void attacks_note_requests(struct daemon *daemon, const struct request_second *second);
