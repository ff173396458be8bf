/* Every option of every command, once: for parsing and for the help. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "commands/common/command.h"

#define OPTION_BASE 256
#define FIELD(name) offsetof(struct args, name)

static const struct flag {
	const char *name;
	const char *value; /* what it takes, as a string; NULL sets a bool */
	size_t field;
	const char *help;
	char letter;
	const char *word; /* in the options of a command, if two flags share the name */
} flags[] = {
	{ "config", "FILE", FIELD(config), "the policy, in place of limit flags", 'c' },
	{ "ports", "LIST", FIELD(limit.ports), "destination ports: 80,443,8000-8100, or all" },
	{ "rate", "RATE", FIELD(limit.rate), "such as 100/s, 30/min, 5/10s, 10Mbit/s" },
	{ "burst", "N", FIELD(limit.burst), "what may pass at once" },
	{ "max", "N", FIELD(limit.max), "open connections at once" },
	{ "count", "WHAT", FIELD(limit.count),
	  "packets (default), bytes, connections, requests or open-connections" },
	{ "per", "WHAT", FIELD(limit.per), "source (default), flow, destination or all" },
	{ "allow", "LIST", FIELD(limit.allow), "addresses or prefixes that are never limited" },
	{ "protocol", "LIST", FIELD(limit.protocol), "tcp, udp, icmp, sctp or a number" },
	{ "max-sources", "N", FIELD(limit.max_sources),
	  "sources tracked at once (default 163,840)" },
	{ "observe", NULL, FIELD(limit.observe), "count what would be refused; refuse nothing" },
	{ "mode", "MODE", FIELD(mode), "auto (default), native or generic" },
	{ "chain", NULL, FIELD(chain), "share the hook, through libxdp's dispatcher" },
	{ "join", "IF", FIELD(join), "share that interface's policy, buckets, bans and counters" },
	{ "confirm", "TIME", FIELD(confirm),
	  "undo the change unless it is confirmed in this time" },
	{ "dry-run", NULL, FIELD(dry_run), "load it, print what would change, and change nothing" },
	{ "check", NULL, FIELD(check),
	  "exit with 1 unless all that the policy asks for is happening" },
	{ "manual", NULL, FIELD(manual), "leave the bans that limits and rules have imposed" },
	{ "close", NULL, FIELD(close), "also close their open connections" },
	{ "base", "DIR", FIELD(base), "where the policy's lists are, if not beside it" },
	{ "tier", "NAME", FIELD(tier), "one of the limit's tiers or shares" },
	{ "for", "TIME", FIELD(duration),
	  "such as 90s, 10m or 7d (default: no end, but why's limits last 10m)" },
	{ "from", "FILE", FIELD(from), "take addresses from a list, or - for stdin" },
	{ "field", "NAME", FIELD(field),
	  "the list's column or JSON key; or FIRST..LAST, ADDRESS/LENGTH, '*'" },
	{ "port", "PORT", FIELD(port), "that a log's or a pattern's requests go to (default 80)" },
	{ "log-format", "FORMAT", FIELD(log_format),
	  "combined (default), caddy, traefik, haproxy, nginx-json, alb, w3c, or your own" },
	{ "to", "LIST", FIELD(to), "keep only captured packets to these prefixes" },
	{ "top", "N", FIELD(top), "how many sources to list" },
	{ "by", "KEY", FIELD(by),
	  "source (default), prefix, destination, port, source-port, length, requests or path" },
	{ "baseline", "FILE", FIELD(baseline), "a capture of the usual traffic" },
	{ "apply", NULL, FIELD(apply), "put the limits in force, until --for is up" },
	{ "withdraw", NULL, FIELD(withdraw), "take out all limits that were put in so" },
	{ "write", "FILE", FIELD(write), "where to, or - for stdout", 'w' },
	{ "refused", NULL, FIELD(only_refused), "only the packets that are refused" },
	{ "limit", "NAME", FIELD(limit_name), "only those that this limit refuses or queues" },
	{ "passed", "FILE", FIELD(passed), "write the packets that pass, as pcap" },
	{ "refused", "FILE", FIELD(refused), "write those that are refused", .word = "refused=" },
	{ "html", "FILE", FIELD(html), "write a page with charts" },
	{ "pattern", "SPEC", FIELD(pattern),
	  "made-up arrivals: steady, spike, edge or ramp[,rate=R][,duration=T][,sources=N]" },
	{ "compare", NULL, FIELD(compare), "run the limit under each of the four algorithms" },
	{ "spare", "PERCENT", FIELD(spare), "the share of sources never refused (default 99.9)" },
	{ "state-dir", "DIR", FIELD(state_dir),
	  "where the service keeps bans and attacks (default: $STATE_DIRECTORY)" },
	{ "watch", NULL, FIELD(watch), "print rates every second" },
	{ "print-bpftool", NULL, FIELD(print_bpftool), "print the equivalent; change nothing" },
	{ "json", NULL, FIELD(json), "print JSON" },
	{ "pin-root", "DIR", FIELD(pin_root), "default: $XDPLIMIT_PIN_ROOT or " DEFAULT_PIN_ROOT },
	{ "help", NULL, FIELD(help), "print this", 'h' },
};

static bool takes(const struct command *command, const struct flag *flag)
{
	char word[32];

	snprintf(word, sizeof(word), " %s ", flag->word ?: flag->name);
	return strstr(command->options, word) || strstr(" json pin-root help ", word);
}

static int set_flag(const struct flag *flag, struct args *args, struct error *err)
{
	void *field = (char *)args + flag->field;

	if (!flag->value)
		*(bool *)field = true;
	else if (*(const char **)field)
		return error_set(err, -EINVAL, "--%s is given twice", flag->name);
	else
		*(const char **)field = optarg;
	return 0;
}

static const struct flag *flag_of(int option)
{
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		if (option == OPTION_BASE + (int)i || option == flags[i].letter)
			return &flags[i];
	return NULL;
}

static int read_flags(const struct command *command, int argc, char **argv, struct args *args,
		      struct error *err)
{
	struct option options[ARRAY_SIZE(flags) + 1] = {}, *next = options;
	char letters[2 * ARRAY_SIZE(flags)] = ":", *letter = letters + 1;
	int option, ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		if (!takes(command, &flags[i]))
			continue;
		*next++ = (struct option){ flags[i].name, !!flags[i].value, NULL, OPTION_BASE + i };
		if (flags[i].letter)
			*letter++ = flags[i].letter;
		if (flags[i].letter && flags[i].value)
			*letter++ = ':';
	}
	while (!ret && (option = getopt_long(argc, argv, letters, options, NULL)) != -1) {
		if (option == ':')
			return error_set(err, -EINVAL, "%s needs a value", argv[optind - 1]);
		if (!flag_of(option))
			return error_set(err, -EINVAL,
					 "%s has no option %s; see 'xdplimit %s --help'",
					 command->name,
					 optopt && optopt < OPTION_BASE ? (char[]){ '-', optopt, 0 }
									: argv[optind - 1],
					 command->name);
		ret = set_flag(flag_of(option), args, err);
	}
	return ret;
}

int args_parse(const struct command *command, int argc, char **argv, struct args *args,
	       struct error *err)
{
	const char *root = getenv("XDPLIMIT_PIN_ROOT");
	int ret = read_flags(command, argc, argv, args, err);

	if (ret || args->help)
		return ret;
	args->operand_count = argc - optind;
	if (args->operand_count > MAX_IFACES && command->max_operands == MAX_IFACES)
		return error_set(err, -E2BIG, "at most %d interfaces can be joined", MAX_IFACES);
	if (args->operand_count < command->min_operands ||
	    args->operand_count > command->max_operands)
		return error_set(err, -EINVAL, "usage: xdplimit %s %s [OPTION]...", command->name,
				 command->operands);
	memcpy(args->operands, argv + optind, args->operand_count * sizeof(*argv));
	if (!args->pin_root)
		args->pin_root = root && *root ? root : DEFAULT_PIN_ROOT;
	return 0;
}

void args_print_help(const struct command *command)
{
	char form[48];

	printf("usage: xdplimit %s %s [OPTION]...\n%s.\n\n", command->name, command->operands,
	       command->summary ?: "Only 'xdplimit run' uses this");
	for (const struct flag *flag = flags; flag < flags + ARRAY_SIZE(flags); flag++) {
		snprintf(form, sizeof(form), "%s--%s %s",
			 flag->letter ? (char[]){ '-', flag->letter, ',', ' ', 0 } : "", flag->name,
			 flag->value ?: "");
		if (takes(command, flag))
			printf("  %-20s %s\n", form, flag->help);
	}
}
