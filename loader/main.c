#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "commands/common/command.h"

#define POLICY_FLAGS " config ports rate burst max count per protocol allow max-sources observe "

static const struct command commands[] = {
	{ "init", "IF", 1, 1, "", "Print a starting policy for what this host serves",
	  init_command },
	{ "attach", "IF", 1, 1, POLICY_FLAGS " mode chain join confirm dry-run ",
	  "Make an interface run a policy; with none, keep the running one", attach_command },
	{ "confirm", "IF", 1, 1, "", "Keep a change made with --confirm", confirm_command },
	{ "detach", "IF", 1, 1, "", "Remove everything that attach made", detach_command },
	{ "check", "FILE", 1, 1, " base ", "Validate a policy and its lists", check_command },
	{ "status", "[IF]", 0, 1, " check ", "Show health, mode, rates and table use",
	  status_command },
	{ "show", "IF", 1, 1, "", "Print the running policy, live edits included", show_command },
	{ "set", "IF LIMIT", 2, 2, " rate burst max tier print-bpftool ",
	  "Change a running limit; --rate +5% or -5% scales it", set_command },
	{ "stats", "IF", 1, 1, " watch ", "Show the counters", stats_command },
	{ "top", "IF", 1, 1, " top by ", "Watch the limits and the heaviest sources", top_command },
	{ "why", "IF|FILE", 1, 1, " baseline log-format to apply for withdraw state-dir ",
	  "Say what is flooding, and print the limits that stop it", why_command },
	{ "attacks", "[IF [ID]]", 0, 2, " state-dir html ",
	  "List past and present attacks, or show one in full", attacks_command },
	{ "capture", "IF", 1, 1, " write refused limit for ",
	  "Write packets, each with its verdict, as pcapng", capture_command },
	{ "explain", "IF ADDRESS", 2, 2, "", "Show an address's groups, bans and buckets",
	  explain_command },
	{ "ban", "IF [ADDRESS]...", 1, MAX_OPERANDS, " for from field ports close ",
	  "Drop packets from addresses or prefixes", ban_command },
	{ "unban", "IF [ADDRESS]...", 1, MAX_OPERANDS, " from field ports manual ", "Lift bans",
	  unban_command },
	{ "bans", "IF", 1, 1, "", "List the bans", bans_command },
	{ "group", "add|remove|list|reload IF [GROUP [ADDRESS]...]", 2, MAX_OPERANDS,
	  " for from field ", "Change or list a group's live members, or reread the list files",
	  group_command },
	{ "replay", "[FILE]...", 0, MAX_OPERANDS,
	  POLICY_FLAGS " port log-format to top html pattern compare passed refused= ",
	  "Show what a policy would do to captures or access logs", replay_command },
	{ "suggest", "FILE...", 1, MAX_OPERANDS, " port log-format ports to top spare ",
	  "Find rates and bursts that this traffic would have fitted", suggest_command },
	{ "run", "IF [IF]...", 1, MAX_IFACES, " config mode chain state-dir ",
	  "Attach, then stay and host the services that the policy names", run_command },
	{ "reload", "IF", 1, 1, "",
	  "Have the service reread its policy file, and wait for the result", reload_command },
	{ "reopen", "[IF]", 0, 1, "", "Have the service reopen its event log, and nothing else",
	  reopen_command },
	{ "worker", "SERVICE", 1, 1, "", NULL, worker_command },
};

static void print_usage(FILE *to)
{
	fputs("usage: xdplimit COMMAND [OPTION]...\n\n", to);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (commands[i].summary)
			fprintf(to, "  %-8s %s\n", commands[i].name, commands[i].summary);
	fputs("\nFor example: xdplimit attach eth0 --ports 80,443 --count connections --rate 20/s\n"
	      "'xdplimit COMMAND --help' lists a command's options.\n",
	      to);
}

static int dispatch(int argc, char **argv)
{
	bool help =
		!strcmp(argv[0], "help") || !strcmp(argv[0], "--help") || !strcmp(argv[0], "-h");
	const char *name = argv[help && argc > 1];
	struct args args = { .help = help };
	struct error err;

	if (help && argc == 1) {
		print_usage(stdout);
		return EXIT_SUCCESS;
	}
	if (!strcmp(name, "--version") || !strcmp(name, "version")) {
		puts("xdplimit " VERSION);
		return EXIT_SUCCESS;
	}
	for (const struct command *it = commands; it < commands + ARRAY_SIZE(commands); it++) {
		if (strcmp(name, it->name) != 0)
			continue;
		if (args_parse(it, argc, argv, &args, &err))
			return misuse(&err);
		if (!args.help)
			return it->run(&args);
		args_print_help(it);
		return EXIT_SUCCESS;
	}
	return misusef("no command '%s'; see 'xdplimit --help'", name);
}

static void *json_allocate(size_t size)
{
	return must(malloc(size));
}

int main(int argc, char **argv)
{
	int status;

	if (argc < 2) {
		print_usage(stderr);
		return EXIT_MISUSE;
	}
	if (sodium_init() < 0)
		return EXIT_FAILURE;
	json_set_alloc_funcs(json_allocate, free);
	status = dispatch(argc - 1, argv + 1);
	if (fflush(stdout) || ferror(stdout)) {
		notice("cannot write the output: %s", strerror(errno));
		return EXIT_FAILURE;
	}
	return status;
}
