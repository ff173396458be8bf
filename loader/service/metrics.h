#pragma once

#include "service/host.h"

extern const struct service metrics_service;
