/* What the commands have in common. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "kernel/attach/instance.h"
#include "policy/policy.h"

#define EXIT_MISUSE 2
#define MAX_OPERANDS 256

/* The command line, as typed. NULL or false for what was not given. */
struct args {
	const char *operands[MAX_OPERANDS];
	int operand_count;
	struct policy_flags limit;
	const char *config, *mode, *confirm, *base, *tier, *duration, *from, *field, *pin_root;
	const char *port, *to, *top, *html, *pattern, *spare, *state_dir, *by, *join;
	const char *baseline, *write, *limit_name, *passed, *refused, *log_format;
	bool apply, withdraw, only_refused;
	bool json, chain, compare, watch, print_bpftool, dry_run, check, manual, close, help;
};

struct command {
	const char *name;
	const char *operands; /* for the help */
	int min_operands, max_operands;
	const char *options;		     /* the long names, each between spaces */
	const char *summary;		     /* NULL hides it */
	int (*run)(const struct args *args); /* returns the exit status */
};

int args_parse(const struct command *command, int argc, char **argv, struct args *args,
	       struct error *err);
void args_print_help(const struct command *command);

/* Each prints the error as one line, and returns the exit status. */
int fail(const struct error *err);
int misuse(const struct error *err);
int misusef(const char *format, ...) __attribute__((format(printf, 1, 2)));

void notice(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A string of a message, which may quote any bytes or be cut within a character. */
json_t *json_of_text(const char *text);
/* Prints one line and releases @json. */
void print_json(json_t *json);

int attach_command(const struct args *args);
int attacks_command(const struct args *args);
int ban_command(const struct args *args);
int bans_command(const struct args *args);
int capture_command(const struct args *args);
int check_command(const struct args *args);
int confirm_command(const struct args *args);
int detach_command(const struct args *args);
int explain_command(const struct args *args);
int group_command(const struct args *args);
int init_command(const struct args *args);
int reload_command(const struct args *args);
int reopen_command(const struct args *args);
int replay_command(const struct args *args);
int run_command(const struct args *args);
int set_command(const struct args *args);
int show_command(const struct args *args);
int stats_command(const struct args *args);
int status_command(const struct args *args);
int suggest_command(const struct args *args);
int top_command(const struct args *args);
int unban_command(const struct args *args);
int why_command(const struct args *args);
int worker_command(const struct args *args);
