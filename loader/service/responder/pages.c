#include "service/responder/pages.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"

#define HTML "text/html; charset=utf-8"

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

static const char *const built_in[PAGE_KINDS] = {
	[PAGE_BUSY] = PAGE_TOP "<p>Please try again in a moment.</p>\n",
	[PAGE_CHALLENGE] = PAGE_TOP
	"<p id=xdplimit-working role=status hidden>Checking your browser. This takes a "
	"moment.</p>\n"
	"<p id=xdplimit-failed role=status hidden>The site is still busy. Please allow its "
	"cookies, and reload this page in a while.</p>\n"
	"<noscript>Turn on JavaScript and reload this page, or try again later.</noscript>\n",
};

static const char script[] =
	"const { token, bits, lasts, domain } = document.currentScript.dataset;\n"
	"const url = location.origin + '" SUBMISSION_PATH "';\n"
	"const ask = (to, method) =>\n"
	"  fetch(to, { method, cache: 'no-store', redirect: 'manual' });\n"
	"const isOurs = reply => reply.headers.has('" RESPONDER_HEADER "');\n"
	"const show = state => ['working', 'failed'].forEach(each =>\n"
	"  document.getElementById('xdplimit-' + each)?.toggleAttribute('hidden', each != "
	"state));\n"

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

	/* Twice in a row at most, or once where nothing can be stored. */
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

	"async function submit(nonce) {\n"
	"  const reply = await ask(`${url}?token=${token}&nonce=${nonce}`, 'POST');\n"
	/* If the limit had room, the site itself has answered. */
	"  return !isOurs(reply) || reply.ok && await reachesSite();\n"
	"}\n"

	"function keep(nonce) {\n"
	"  const pass = `" PASS_COOKIE "=${token}.${nonce}`;\n"
	"  document.cookie = `${pass}; path=/; max-age=${lasts}; samesite=lax` +\n"
	"    (`.${location.hostname}`.endsWith('.' + domain) ? '; domain=' + domain : '') +\n"
	"    (location.protocol == 'https:' ? '; secure' : '');\n"
	"  return document.cookie.includes(pass);\n"
	"}\n"

	"show('working');\n"
	"solve().then(+lasts ? keep : submit).catch(() => false)\n"
	"  .then(open => open && mayReload() ? location.reload() : show('failed'));\n";

static int copy_page(const char *path, int *copy, struct error *err)
{
	struct busy_page page;
	int fd = -1, ret = *path ? responder_read_page(path, &page, err) : 0;

	if (!ret && *path) {
		fd = memfd_create("page", MFD_CLOEXEC);
		if (fd < 0 || write(fd, page.bytes, page.size) != (ssize_t)page.size)
			ret = error_set(err, -ENOMEM, "cannot keep a copy of the page %s", path);
	}
	close_fd(ret ? &fd : copy);
	if (!ret)
		*copy = fd;
	return ret;
}

int pages_copy(const struct listener *listener, int copies[PAGE_KINDS], struct error *err)
{
	return copy_page(listener->page, &copies[PAGE_BUSY], err)
		       ?: copy_page(listener->challenge.page, &copies[PAGE_CHALLENGE], err);
}

void pages_take(struct pages *pages, enum page_kind kind, int copy)
{
	struct busy_page *page = &pages->texts[kind];
	ssize_t size = copy < 0 ? -1 : pread(copy, page->bytes, sizeof(page->bytes), 0);

	page->size = size < 0 ? stpcpy(page->bytes, built_in[kind]) - page->bytes : size;
	close_fd(&copy);
}

static void respond(const struct pages *pages, struct http_request *request,
		    struct http_response response, bool retries)
{
	__u32 wait_s = pages->listener->retry_after_ms / 1000;
	char headers[160] = "Cache-Control: no-store\r\n" RESPONDER_HEADER ": 1\r\n";
	char *end = strchr(headers, '\0');

	/* Jittered, so that those turned away together do not come back together. */
	wait_s += randombytes_uniform(wait_s + 1);
	if (response.status == 429 || response.status == 503)
		end += sprintf(end, "Retry-After: %u\r\n", wait_s);
	if (retries)
		sprintf(end, "Refresh: %u\r\n", wait_s);
	response.headers = headers;
	http_respond(request, &response);
}

void pages_answer(const struct pages *pages, struct http_request *request, int status)
{
	respond(pages, request, (struct http_response){ status }, false);
}

void pages_serve_busy(const struct pages *pages, struct http_request *request, bool retries)
{
	const struct busy_page *page = &pages->texts[PAGE_BUSY];

	respond(pages, request,
		(struct http_response){ pages->listener->status, HTML, NULL, page->bytes,
					page->size },
		retries);
}

void pages_serve_challenge(const struct pages *pages, struct http_request *request,
			   const struct token *token)
{
	const struct challenge *challenge = &pages->listener->challenge;
	const struct busy_page *page = &pages->texts[PAGE_CHALLENGE];
	static char body[MAX_PAGE_BYTES + sizeof(script) + 512];
	char hex[2 * sizeof(*token) + 1], *end = mempcpy(body, page->bytes, page->size);

	sodium_bin2hex(hex, sizeof(hex), (const __u8 *)token, sizeof(*token));
	end += sprintf(end,
		       "<script data-token=%s data-bits=%u data-lasts=%llu "
		       "data-domain='%s'>\n{\n%s}\n</script>\n",
		       hex, challenge->difficulty,
		       challenge->join[0] ? 0 : challenge->for_ms / 1000, challenge->domain,
		       script);
	respond(pages, request,
		(struct http_response){ pages->listener->status, HTML, NULL, body, end - body },
		false);
}
