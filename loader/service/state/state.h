/* Keeps bans and live group members in a file, and puts them back after a reboot. */
#pragma once

#include "service/daemon.h"

extern const struct service state_service;
