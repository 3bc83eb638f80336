/* A pooled segment's framing, on the side that accepts: streams, their hellos, and what follows. */
#include <nghttp2/nghttp2.h>
#include <sys/param.h>

#include "common/audit/handshake/message.h"
#include "common/channel/carrier.h"
#include "common/channel/handshake_io.h"
#include "common/connect/pooled_stream.h"
#include "fuzz/harness/frames.h"
#include "fuzz/harness/fuzz.h"
#include "support/talk.h"
#include "support/wire.h"

enum {
    STREAMS = 4,
    BY_ADDRESS = 1,
    ABORTS = 2,
    NESTS = 4,       /* a channel's own HTTP/2 follows each hello, and not bytes to echo */
    PIECE_SHIFT = 3, /* the rest of the choice is the size of the pieces; 0 for one */
};

struct carried {
    struct pipe *pipe;
    struct buf message;
    bool greeted;
    struct session *channel; /* once it has taken `pipe` */
};

static const char *origin_of(unsigned choice)
{
    return choice & BY_ADDRESS ? "192.0.2.1" : "o.test";
}

static void seed(uint8_t choice)
{
    struct buf out = {0}, message = {0};
    struct hello hello = {0};
    memcpy(hello.origin, origin_of(choice), strlen(origin_of(choice)));
    pooled_hello_write(&message, &hello, &(struct trail){1, {0x1301}});
    if (choice & NESTS) {
        buf_put_text(&message, NGHTTP2_CLIENT_MAGIC);
        put_frame(&message, NGHTTP2_SETTINGS, 0, 0, span_text(""));
        put_fields(&message, 0, 1, ":method POST\n:scheme https\n:authority hopseal\n:path /1");
        put_frame(&message, NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, 1, span_text("record"));
    }
    buf_put_text(&out, NGHTTP2_CLIENT_MAGIC);
    put_frame(&out, NGHTTP2_SETTINGS, 0, 0, span_text(""));
    for (uint32_t id = 1; id <= 3; id += 2) {
        put_fields(&out, 0, id, ":method CONNECT\n:authority hopseal:443");
        put_frame(&out, NGHTTP2_DATA, 0, id, buf_span(&message));
    }
    put_frame(&out, NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, 1, span_text("confirm"));
    put_frame(&out, NGHTTP2_RST_STREAM, 0, 3, span_of("\0\0\0\x08", 4));
    put_fields(&out, NGHTTP2_FLAG_END_STREAM, 5, ":method GET\n:scheme https\n:path /\nhost a");
    fuzz_seed(choice, buf_span(&out));
    buf_clear(&out);
    buf_clear(&message);
}

void fuzz_start(void)
{
    assert_int_equal(wire_setup(NULL), 0);
    seed(0);
    seed(BY_ADDRESS | ABORTS | 5 << PIECE_SHIFT);
    seed(NESTS);
    seed(NESTS | 9 << PIECE_SHIFT);
}

/* Only a hello for the connection's origin passes, and writing it gives back what came. */
static enum io greet(struct carried *carried, const char *origin, struct error *error)
{
    struct hello hello;
    struct trail trail;
    enum io io = handshake_io_read(carried->pipe, MESSAGE_HELLO, &carried->message, error);
    if (io != IO_OK)
        return io;
    struct span message = buf_span(&carried->message);
    if (!pooled_hello_read(message, origin, &hello, &trail, error))
        return IO_FAILED;
    struct buf again = {0};
    pooled_hello_write(&again, &hello, &trail);
    assert_true(span_equal(buf_span(&again), message));
    assert_string_equal(hello.origin, origin);
    buf_clear(&again);
    carried->greeted = true;
    return IO_OK;
}

static void let_go(struct carried *carried, unsigned choice)
{
    (choice & ABORTS ? pipe_abort : pipe_close)(carried->pipe);
    buf_clear(&carried->message);
    *carried = (struct carried){0};
}

static void answer(struct carried *carried)
{
    struct exchange *exchange;
    enum io io;
    while ((io = session_accept(carried->channel, &exchange)) == IO_OK) {
        struct buf head = talk_fields(":status 200");
        exchange_write(exchange,
                       &(struct part){.type = PART_HEAD, .payload = buf_span(&head), .end = true});
        exchange_close(exchange, NULL);
        buf_clear(&head);
    }
    if (io == IO_FAILED)
        fuzz_check_error(&carried->channel->error);
    if (io != IO_WAIT) {
        session_close(carried->channel, NULL);
        buf_clear(&carried->message);
        *carried = (struct carried){0};
    }
}

static void echo(struct carried *carried, unsigned choice)
{
    struct error error;
    enum io io = carried->greeted ? IO_OK : greet(carried, origin_of(choice), &error);
    if (io == IO_OK && choice & NESTS) {
        if (!carried->channel)
            carried->channel =
                carrier_session(carried->pipe, SIDE_SERVER,
                                &(struct session_limits){STREAMS, 1024, 0}, "self", &error);
        wire_settle();
        answer(carried);
        return;
    }
    while (io == IO_OK) {
        uint8_t bytes[512];
        size_t got;
        io = io_outcome(pipe_read(carried->pipe, bytes, sizeof bytes, &got), &carried->pipe->error,
                        &error);
        pipe_write(carried->pipe, span_of(bytes, got));
    }
    if (io == IO_FAILED)
        fuzz_check_error(&error);
    if (io != IO_WAIT)
        let_go(carried, choice);
}

static void serve(struct session *session, struct carried streams[STREAMS], unsigned choice)
{
    struct exchange *exchange;
    for (size_t i = 0; i < STREAMS; i++) {
        struct error error;
        if (!streams[i].pipe && session_accept(session, &exchange) == IO_OK &&
            !(streams[i].pipe = pooled_stream_accept(exchange, &error)))
            fuzz_check_error(&error);
        if (streams[i].pipe)
            echo(&streams[i], choice);
    }
}

void fuzz_run(struct span input)
{
    unsigned choice = fuzz_choice(&input);
    struct pipe *near, *far;
    struct error error;
    struct carried streams[STREAMS] = {0};
    wire_pair(&near, &far);
    struct session *session =
        carrier_pooled(near, SIDE_SERVER, &(struct session_limits){STREAMS, 1024, 0}, &error);
    size_t piece = choice >> PIECE_SHIFT ? MAX(choice >> PIECE_SHIFT, input.len / 32) : input.len;
    for (; input.len; input = span_after(input, piece)) {
        struct buf output = {0};
        pipe_write(far, span_first(input, piece));
        wire_collect(far, &output);
        buf_clear(&output);
        serve(session, streams, choice);
    }
    /* A stream may outlast its connection. */
    session_close(session, NULL);
    for (size_t i = 0; i < STREAMS; i++) {
        if (streams[i].pipe)
            echo(&streams[i], choice);
        assert_null(streams[i].pipe);
    }
    pipe_abort(far);
    wire_settle();
}
