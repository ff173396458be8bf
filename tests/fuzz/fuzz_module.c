/* What a gate sends the nginx module. nginx-dev has only headers, so a pool is a list here. */
#include "nginx/ngx_http_xdplimit_frames.c" // NOLINT(bugprone-suspicious-include)

#undef NDEBUG
#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct block {
	struct block *next;
	max_align_t bytes[];
};

static struct block *blocks;

void *ngx_palloc(ngx_pool_t *pool, size_t size)
{
	struct block *block = malloc(sizeof(*block) + size);

	block->next = blocks;
	blocks = block;
	return block->bytes;
}

void *ngx_pnalloc(ngx_pool_t *pool, size_t size)
{
	return ngx_palloc(pool, size);
}

void *ngx_array_push(ngx_array_t *a)
{
	return a->nelts == a->nalloc ? NULL : (char *)a->elts + a->size * a->nelts++;
}

static void check_text(ngx_str_t text, const char *forbidden)
{
	for (size_t i = 0; i < text.len; i++)
		assert(!strchr(forbidden, text.data[i]));
}

/* No frame can make nginx send anything but a refusal with well-formed headers. */
static void check_verdict(struct spop_reader *payload)
{
	static ngx_http_request_t request;
	ngx_http_xdplimit_question_t question = { &request };

	if (ngx_http_xdplimit_read_verdict(payload, &question) != NGX_OK) {
		assert(!question.verdict.len && !question.status && !question.headers.nelts);
		return;
	}
	assert(question.is_held == !question.verdict.len);
	assert(!question.status || (question.status >= 400 && question.status < 600));
	for (ngx_uint_t i = 0; i < question.headers.nelts; i++) {
		const ngx_keyval_t *header = (ngx_keyval_t *)question.headers.elts + i;

		check_text(header->key, "\r\n: ");
		check_text(header->value, "\r\n");
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct spop_reader in = { data, data + size };
	struct spop_frame frame;

	while (spop_read_frame(&in, &frame))
		check_verdict(&frame.payload);
	while (blocks) {
		struct block *next = blocks->next;

		free(blocks);
		blocks = next;
	}
	return 0;
}
