/* solve HEX BITS: prints the nonce that the challenge's script would find, about as fast. */
#include <endian.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
	uint32_t words[9], hash[8], nonce = 0;

	if (argc != 3 ||
	    sodium_hex2bin((uint8_t *)words, 32, argv[1], strlen(argv[1]), NULL, NULL, NULL))
		return EXIT_FAILURE;
	for (long shift = 32 - strtol(argv[2], NULL, 10);; nonce++) {
		words[8] = htobe32(nonce);
		crypto_hash_sha256((uint8_t *)hash, (uint8_t *)words, sizeof(words));
		if (!(be32toh(hash[0]) >> shift))
			return printf("%u", nonce) < 0;
	}
}
