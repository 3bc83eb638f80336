/* The HTTP/2 codec, on both sides, alone and as the carrier of a channel. */
#include "common/channel/carrier.h"

#include <nghttp2/nghttp2.h>

#include "common/audit/handshake/notice.h"
#include "fuzz/harness/conversation.h"
#include "fuzz/harness/frames.h"
#include "fuzz/harness/fuzz.h"
#include "support/wire.h"

enum {
    AS_CARRIER = OWN_CHOICE
};

static struct session *make(struct pipe *pipe, enum side side, const struct session_limits *limits,
                            unsigned choice)
{
    struct error error;
    return choice & AS_CARRIER ? carrier_session(pipe, side, limits, "self", &error)
                               : http2_session(pipe, side, limits, &error);
}

static void seed(uint8_t choice, const char *head)
{
    struct buf out = {0}, goaway = {0};
    if (!(choice & AS_CLIENT))
        buf_put_text(&out, NGHTTP2_CLIENT_MAGIC);
    put_frame(&out, NGHTTP2_SETTINGS, 0, 0, span_of("\0\x08\0\0\0\1", 6));
    put_frame(&out, NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK, 0, span_text(""));
    put_fields(&out, 0, 1, head);
    put_fields(&out, 0, 3, head);
    put_frame(&out, NGHTTP2_DATA, 0, 1, span_text("body"));
    put_fields(&out, NGHTTP2_FLAG_END_STREAM, 1, "sum 1");
    put_frame(&out, NGHTTP2_WINDOW_UPDATE, 0, 3, span_of("\0\0\1\0", 4));
    put_frame(&out, NGHTTP2_RST_STREAM, 0, 3, span_of("\0\0\0\x08", 4));
    buf_put_uint(&goaway, 8, NGHTTP2_INTERNAL_ERROR);
    notice_write(&goaway, &(struct error){.check = CHECK_ROUTE, .message = "no"}, "peer");
    put_frame(&out, NGHTTP2_GOAWAY, 0, 0, buf_span(&goaway));
    fuzz_seed(choice | IN_PIECES, buf_span(&out));
    fuzz_seed(choice | AS_CARRIER, buf_span(&out));
    buf_clear(&out);
    buf_clear(&goaway);
}

void fuzz_start(void)
{
    assert_int_equal(wire_setup(NULL), 0);
    seed(0, ":method POST\n:scheme https\n:path /\nhost a\ncontent-length 4\ncookie a\ncookie b");
    seed(ANSWER_EARLY, ":method CONNECT\n:authority a:22");
    seed(ANSWER_EARLY,
         ":method CONNECT\n:protocol websocket\n:scheme https\n:authority a\n:path /");
    seed(AS_CLIENT, ":status 200\ncontent-length 4");
    seed(0, ":method GET\n:scheme https\n:path /\na b\x01 ");
    seed(AS_CLIENT, ":status 426\nupgrade a, b\nHost a \ncontent-length 4\ncontent-length 4, 4");
    seed(AS_CLIENT | ASK_UPGRADE, ":status 200\nsec-websocket-accept a\ncontent-type b");
    seed(AS_CLIENT | ASK_UPGRADE, ":status 502");
    seed(AS_CLIENT | ASK_HEAD, ":status 103");
    seed(AS_CLIENT | ASK_UPGRADE, ":status 200");
}

void fuzz_run(struct span input)
{
    conversation_run(make, input);
}
