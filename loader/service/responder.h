#pragma once

#include "service/host.h"

extern const struct service responder_service;
