/* An address and a port, and sockets that listen on one. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "base/error.h"

#define ENDPOINT_SIZE 64

struct endpoint {
	struct sockaddr_storage address;
	int length;
};

/* 127.0.0.1:9464 or [::1]:9464. Names are not resolved. */
int endpoint_parse(const char *text, struct endpoint *endpoint, struct error *err);

/* Returns a non-blocking socket. [::] takes IPv4 too. A path makes a Unix one, open to all. */
int endpoint_listen(const char *text, struct error *err);

/* Whether a socket that listens on one keeps another from listening on the other. */
bool endpoints_collide(const char *one, const char *other);
