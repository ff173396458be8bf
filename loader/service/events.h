#pragma once

#include "service/host.h"

extern const struct service events_service;
