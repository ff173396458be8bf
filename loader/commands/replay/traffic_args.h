/* The traffic that a command line gives, for the commands that replay it. */
#pragma once

#include "commands/common/command.h"
#include "replay/input/input.h"

#define MAX_TOP 10000

/* These three print any error, and return the exit status. A flag not given leaves its value. */
int input_top(const struct args *args, size_t *top);
int input_port(const struct args *args, __u16 *port);
/* The operands, for @policy or NULL. Fails without the privilege to run the program on them. */
int input_feed(const struct args *args, const struct policy *policy, struct feed **feed);
/* The same, with those of @options that the arguments do not give. */
int input_feed_with(const struct args *args, struct feed_options options, struct feed **feed);

/* Says so, and returns a failure, if this process may not load the program. */
int input_check_privilege(void);

typedef int arrival_handler(void *context, const struct arrival *arrival, struct error *err);

/* Gives every arrival to @handle, with a progress bar if stderr is a terminal. */
int input_drain(struct feed *feed, arrival_handler *handle, void *context, struct error *err);

void input_print_notes(const struct feed *feed);
json_t *input_notes_json(const struct feed *feed);
