#pragma once

#include "service/host.h"

extern const struct service governor_service;
