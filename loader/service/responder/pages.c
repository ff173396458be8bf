#include "service/responder/pages.h"

#include <sodium.h>
#include <stdio.h>

/* The empty icon spares a browser one more connection. */
#define PAGE_TOP                                                                                   \
	"<!doctype html>\n"                                                                        \
	"<html lang=en>\n"                                                                         \
	"<meta name=viewport content='width=device-width'>\n"                                      \
	"<meta name=color-scheme content='light dark'>\n"                                          \
	"<link rel=icon href='data:,'>\n"                                                          \
	"<title>The site is busy</title>\n"                                                        \
	"<body style='font: 1.1em system-ui; max-width: 32em; margin: 20vh auto; padding: 1em'>\n" \
	"<h1>The site is busy</h1>\n"

const char built_in_busy_page[] = PAGE_TOP "<p>Please try again in a moment.</p>\n";

static const char challenge_top[] = PAGE_TOP
	"<p id=say role=status></p>\n"
	"<noscript>Turn on JavaScript and reload this page, or try again later.</noscript>\n";

static const char script[] =
	"const { token, bits } = document.currentScript.dataset;\n"
	"const url = location.origin + '" SUBMISSION_PATH "';\n"
	"const ask = (to, method) =>\n"
	"  fetch(to, { method, cache: 'no-store', redirect: 'manual' });\n"
	"const isOurs = reply => reply.headers.has('" RESPONDER_HEADER "');\n"
	"const say = text => document.getElementById('say').textContent = text;\n"
	"const giveUp = () => say('The site is still busy. Please reload this page in a while.');\n"

	/* SHA-256 of one block, the token and a nonce. Plain http:// has no crypto.subtle. */
	"const H = new Int32Array(8), K = new Int32Array(64), W = new Int32Array(64);\n"
	"const ror = (x, n) => x >>> n | x << 32 - n;\n"
	"for (let n = 2, i = 0; i < 64; n++) {\n"
	"  let divisor = 2;\n"
	"  while (n % divisor) divisor++;\n"
	"  if (divisor < n) continue;\n"
	"  if (i < 8) H[i] = Math.sqrt(n) * 2 ** 32;\n"
	"  K[i++] = Math.cbrt(n) * 2 ** 32;\n"
	"}\n"
	"W.set(token.match(/.{8}/g).map(word => parseInt(word, 16)));\n"
	"W[9] = 1 << 31;\n"
	"W[15] = 36 * 8;\n"

	"function firstWord(nonce) {\n"
	"  let a = H[0], b = H[1], c = H[2], d = H[3], e = H[4], f = H[5], g = H[6], h = H[7];\n"
	"  W[8] = nonce;\n"
	"  for (let i = 16; i < 64; i++) {\n"
	"    const x = W[i - 15], y = W[i - 2];\n"
	"    W[i] = W[i - 16] + (ror(x, 7) ^ ror(x, 18) ^ x >>> 3) +\n"
	"      W[i - 7] + (ror(y, 17) ^ ror(y, 19) ^ y >>> 10);\n"
	"  }\n"
	"  for (let i = 0; i < 64; i++) {\n"
	"    const t = h + (ror(e, 6) ^ ror(e, 11) ^ ror(e, 25)) +\n"
	"      (e & f ^ ~e & g) + K[i] + W[i] | 0;\n"
	"    const u = (ror(a, 2) ^ ror(a, 13) ^ ror(a, 22)) + (a & b ^ a & c ^ b & c) | 0;\n"
	"    h = g; g = f; f = e; e = d + t | 0; d = c; c = b; b = a; a = t + u | 0;\n"
	"  }\n"
	"  return a + H[0];\n"
	"}\n"

	/* A hidden tab's timers are slowed, and it has nothing to draw. */
	"async function solve() {\n"
	"  for (let nonce = 0, shift = 32 - bits; ; nonce++) {\n"
	"    if (!(nonce & 0xffff) && !document.hidden) await new Promise(go => setTimeout(go));\n"
	"    if (!(firstWord(nonce) >>> shift)) return nonce;\n"
	"  }\n"
	"}\n"

	/* Connections that were opened early stay diverted, and each request uses one up. */
	"async function reachesSite() {\n"
	"  for (let i = 0; i < 10; i++) {\n"
	"    const reply = await ask(url, 'HEAD');\n"
	"    if (!isOurs(reply)) return true;\n"
	"  }\n"
	"  return false;\n"
	"}\n"

	/* Twice in a class at most, or once where nothing can be stored. */
	"function mayReload() {\n"
	"  try {\n"
	"    const [then, count] = JSON.parse(sessionStorage.xdplimit || '[0, 0]');\n"
	"    const inRow = performance.timeOrigin - then < 10000 ? count + 1 : 1;\n"
	"    sessionStorage.xdplimit = JSON.stringify([Date.now(), inRow % 3]);\n"
	"    return inRow < 3;\n"
	"  } catch (error) {\n"
	"    return performance.getEntriesByType('navigation')[0].type != 'reload';\n"
	"  }\n"
	"}\n"

	"async function main() {\n"
	"  say('Checking your browser. This takes a moment.');\n"
	"  const proof = `${url}?token=${token}&nonce=${await solve()}`;\n"
	"  const reply = await ask(proof, 'POST');\n"
	/* If the limit had room, the site itself has answered. */
	"  const open = !isOurs(reply) || reply.ok && await reachesSite();\n"
	"  if (open && mayReload()) location.reload(); else giveUp();\n"
	"}\n"
	"main().catch(giveUp);\n";

_Static_assert(sizeof(challenge_top) + sizeof(script) + 128 <= CHALLENGE_PAGE_BYTES,
	       "the page needs room for the script's tags too");

int challenge_page(char page[CHALLENGE_PAGE_BYTES], const struct token *token, __u32 difficulty)
{
	char hex[2 * sizeof(*token) + 1];

	sodium_bin2hex(hex, sizeof(hex), (const __u8 *)token, sizeof(*token));
	return snprintf(page, CHALLENGE_PAGE_BYTES,
			"%s<script data-token=%s data-bits=%u>\n%s</script>\n", challenge_top, hex,
			difficulty, script);
}
