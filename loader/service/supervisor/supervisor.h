/*
 * The life of `run`: it attaches, reloads, follows whoever else changes the policy, and puts back
 * what is lost. A change of its own goes attach, start the services, save; or else it rolls back.
 */
#pragma once

#include "service/daemon.h"

/* A policy runs, but not the file's. The first line of the job's output says why. */
#define EXIT_STAND_IN 3

/*
 * Reads the policy file, passes it to daemon_check(), and attaches it. It runs as a job, and
 * returns an exit status. Only at the start may that be EXIT_STAND_IN.
 */
typedef int file_attacher(const struct daemon *daemon, bool starting, const void *context);

/*
 * Which of the interfaces that `run` names it starts from: the first, unless that is missing, or
 * was detached from the rest before a crash.
 */
int supervisor_choose_start(const char *const *names, int count);

/* Runs until SIGTERM, SIGINT or a detach. Returns the exit status, having said why if not 0. */
int supervise(struct daemon *daemon, file_attacher *attach, const void *context);
