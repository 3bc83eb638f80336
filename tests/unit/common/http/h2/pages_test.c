/* The framer's pages, with the real nghttp2. */
#include "common/http/h2/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "support/talk.h"

static struct framer_pages pages;
static nghttp2_session *framer;
static struct task task;

static void make_framer(void)
{
    struct error error;
    assert_true(loop_open(&error));
    nghttp2_session_callbacks *callbacks;
    assert_int_equal(nghttp2_session_callbacks_new(&callbacks), 0);
    pages = (struct framer_pages){0};
    assert_int_equal(
        nghttp2_session_client_new3(&framer, callbacks, NULL, NULL, pages_allocator(&pages)), 0);
    pages_settle(&pages);
    nghttp2_session_callbacks_del(callbacks);
    assert_int_equal(nghttp2_submit_settings(framer, NGHTTP2_FLAG_NONE, NULL, 0), 0);
}

static void free_framer(void)
{
    nghttp2_session_del(framer);
    pages_close(&pages);
    loop_close();
}

static struct span next_output(void)
{
    const uint8_t *bytes = NULL;
    ssize_t len = nghttp2_session_mem_send(framer, &bytes);
    assert_true(len >= 0);
    pages_stir(&pages);
    return span_of(bytes, (size_t)len);
}

static void send_everything(void)
{
    while (next_output().len)
        continue;
}

/* As if nothing had been sent for two of its periods. */
static void rest(void)
{
    for (int i = 0; i < 3; i++) {
        pages.rest.passed = pages.rest.task;
        pages_review(&pages, framer, &task);
    }
}

static bool is_resident(struct span block)
{
    unsigned char state;
    assert_true(block.len);
    assert_int_equal(mincore((void *)block.data, 1, &state), 0);
    return state & 1;
}

static void submit_request(void)
{
    nghttp2_nv field = {(uint8_t *)":path", (uint8_t *)"/", 5, 1, NGHTTP2_NV_FLAG_NONE};
    assert_int_equal(nghttp2_submit_request(framer, NULL, &field, 1, NULL, &task), 1);
}

static void a_session_at_rest_gives_back_its_buffer_and_goes_on(void **state)
{
    (void)state;
    make_framer();
    send_everything();
    pages_review(&pages, framer, &task);
    assert_true(is_resident(pages.frames));
    rest();
    assert_false(is_resident(pages.frames));
    assert_int_equal(nghttp2_submit_ping(framer, 0, (const uint8_t *)"12345678"), 0);
    assert_true(span_equal(next_output(), span_of("\0\0\10\6\0\0\0\0\00012345678", 17)));
    free_framer();
}

/* A client's preface lies in the buffer from the start. */
static void what_waits_in_the_buffer_is_kept(void **state)
{
    (void)state;
    make_framer();
    pages_stir(&pages);
    rest();
    assert_true(span_is(next_output(), NGHTTP2_CLIENT_MAGIC));
    free_framer();
}

static void an_open_stream_is_still_found(void **state)
{
    (void)state;
    make_framer();
    submit_request();
    send_everything();
    rest();
    assert_ptr_equal(nghttp2_session_get_stream_user_data(framer, 1), &task);
    free_framer();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_session_at_rest_gives_back_its_buffer_and_goes_on),
        cmocka_unit_test(what_waits_in_the_buffer_is_kept),
        cmocka_unit_test(an_open_stream_is_still_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
