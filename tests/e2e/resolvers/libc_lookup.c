/* Prints the IPv4 address of each name in turn, as the C library's resolver finds it. */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	const struct addrinfo hints = { .ai_family = AF_INET };

	for (int i = 1; i < argc; i++) {
		struct addrinfo *found;
		int ret = getaddrinfo(argv[i], NULL, &hints, &found);

		if (ret) {
			fprintf(stderr, "%s: %s\n", argv[i], gai_strerror(ret));
			return 1;
		}
		puts(inet_ntoa(((struct sockaddr_in *)found->ai_addr)->sin_addr));
		freeaddrinfo(found);
	}
	return 0;
}
