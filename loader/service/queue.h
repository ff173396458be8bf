/*
 * Holds early packets, and releases each at its time. It has a thread, so nothing else delays
 * one.
 */
#pragma once

#include "service/daemon.h"

extern const struct service queue_service;
