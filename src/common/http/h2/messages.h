/* The rules of HTTP on HTTP/2's streams. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "common/base/head.h"
#include "common/net/loop.h"

struct stream;

struct stream_message {
    enum request_kind request;
    bool measured;          /* the body that arrives must be exactly `expected` long */
    uint64_t expected;      /* counts down */
    bool bodiless;          /* DATA that is written is dropped */
    bool sends_content;     /* the request that arrived is a POST, PUT or PATCH */
    bool may_be_calls;      /* it is a POST */
    bool refused;           /* we have answered with an error */
    uint64_t never_indexed; /* as in a part, of the field block that is arriving */
};

/* messages_in.c */

/* Adds a field to the block that is arriving, for the framer. */
int http2_on_field(nghttp2_session *framer, const nghttp2_frame *frame, const uint8_t *name,
                   size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                   void *context);

/* These two queue a part for the stream's owner, or fail the stream if the peer broke a rule. */
void stream_take_fields(struct stream *stream, bool end);
void stream_take_data(struct stream *stream, struct span bytes, bool end);

/* messages_out.c */

/* These two give a head to the framer. IO_WAIT if it has to wait for the peer's SETTINGS. An
 * upgrade that the peer cannot take fails the stream, with `needs_http1`. */
enum io stream_submit_request(struct stream *stream, const struct part *part);
enum io stream_submit_response(struct stream *stream, const struct part *part);

/* Fails an upgrade so that it can be sent again in HTTP/1.1. */
void stream_ask_for_http1(struct stream *stream, const char *why);

/* tidy.c */

/* These mend in place, as far as tidy.h allows, a list from a stock peer that was found invalid. It
 * has to be checked again. */
MUST_CHECK bool http2_tidy_request(struct buf *list, struct error *error);
MUST_CHECK bool http2_tidy_response(struct buf *list, enum request_kind request,
                                    struct error *error);
MUST_CHECK bool http2_tidy_trailers(struct buf *list, struct error *error);

/* fields.c */

/* Brings the fields of a request that arrived to our form, in place. */
MUST_CHECK bool http2_request_from_wire(struct buf *list, struct error *error);

struct wire_fields {
    nghttp2_nv fields[FIELDS_MAX];
    size_t count;
};

/* `wire` points into `list`. */
void http2_fields_to_wire(struct span list, struct wire_fields *wire);

/* Keeps credentials, and the fields that `never_indexed` names, out of HPACK's table. */
void http2_protect_fields(struct wire_fields *wire, uint64_t never_indexed);

void http2_omit_field(struct wire_fields *wire, const char *name);

/* Turns an upgrade into an extended CONNECT (RFC 8441). */
void http2_upgrade_to_wire(struct wire_fields *wire);

/* Turns the final response to an upgrade into the response to an extended CONNECT. */
void http2_upgrade_response_to_wire(struct wire_fields *wire, unsigned status);
