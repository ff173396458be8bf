/* Prints the IPv4 address of each name in turn, from one channel of c-ares, which keeps cookies. */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/select.h>

#include <ares.h>

static void print_host(void *name, int status, int timeouts, struct hostent *host)
{
	if (status != ARES_SUCCESS) {
		fprintf(stderr, "%s: %s\n", (char *)name, ares_strerror(status));
		exit(1);
	}
	puts(inet_ntoa(*(struct in_addr *)host->h_addr_list[0]));
}

static void wait_for_answers(ares_channel channel)
{
	for (;;) {
		fd_set readable = {}, writable = {};
		int count = ares_fds(channel, &readable, &writable);
		struct timeval wait;

		if (!count)
			return;
		select(count, &readable, &writable, NULL, ares_timeout(channel, NULL, &wait));
		ares_process(channel, &readable, &writable);
	}
}

int main(int argc, char **argv)
{
	ares_channel channel;

	if (ares_library_init(ARES_LIB_INIT_ALL) || ares_init(&channel))
		return 1;
	for (int i = 1; i < argc; i++) {
		ares_gethostbyname(channel, argv[i], AF_INET, print_host, argv[i]);
		wait_for_answers(channel);
	}
	ares_destroy(channel);
	return 0;
}
