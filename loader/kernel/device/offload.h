/* A device's offloads, by the kernel's names for them, as `ethtool -K` reads and sets them. */
#pragma once

#include <stdbool.h>

struct offload {
	bool on;
	bool changeable;
};

/* One that the device or the kernel does not have is off. */
struct offload offload_read(const char *ifname, const char *name);

/* Returns 0 or a negative errno. The driver may still keep it as it was. */
int offload_request(const char *ifname, const char *name, bool on);

/* Turns on again what a driver has turned off, if that is still what was last requested. */
void offload_resume(const char *ifname, const char *name);

/* Sends one ethtool command. Returns 0 or a negative errno. */
int ethtool_call(const char *ifname, void *command);
