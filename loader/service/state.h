#pragma once

#include "service/host.h"

extern const struct service state_service;
