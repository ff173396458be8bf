/* An address and a port, and sockets that listen on one. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"

#define ENDPOINT_SIZE 64

struct endpoint {
	struct sockaddr_storage address;
	int length;
};

/* 127.0.0.1:9464 or [::1]:9464. Names are not resolved. */
int endpoint_parse(const char *text, struct endpoint *endpoint, struct error *err);

/* Returns a non-blocking TCP socket. [::] takes IPv4 too. */
int endpoint_listen(const char *text, struct error *err);
