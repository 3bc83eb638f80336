#include "common/audit/record/sequence.h"

#include <inttypes.h>

#include "common/base/name.h"

static bool out_of_order(const struct sequence *sequence, const char *what, struct error *error)
{
    return fail(error, CHECK_RECORD_ORDER, "the %s has %s", direction_name(sequence->direction),
                what);
}

/* Rewords an error of head.h. */
static bool invalid(const struct sequence *sequence, struct error *error)
{
    return fail(error, CHECK_RECORD_FORMAT, "the %s is not valid HTTP: %s",
                direction_name(sequence->direction), error->message);
}

static bool order_head(struct sequence *sequence, const struct part *part, struct head *head,
                       struct error *error)
{
    if (sequence->phase != AWAITS_HEAD)
        return out_of_order(sequence, "a head after its final one", error);
    if (!head_parse(part->payload, sequence->direction, head, error))
        return invalid(sequence, error);
    sequence->status = head->status;
    if (sequence->direction == DIRECTION_REQUEST ||
        response_kind_of(sequence->request, head->status) != RESPONSE_INTERIM) {
        sequence->phase = AWAITS_BODY;
        return true;
    }
    return ++sequence->interim_heads <= INTERIM_HEADS_MAX ||
           fail(error, CHECK_RECORD_ORDER, "the response has more than %d interim heads",
                INTERIM_HEADS_MAX);
}

/* Fills `head` if the part is one. */
static bool order(struct sequence *sequence, const struct part *part, struct head *head,
                  struct error *error)
{
    if (sequence->phase == AWAITS_NOTHING)
        return out_of_order(sequence, "a record after its end", error);
    if (part->type == PART_RECEIPT)
        return (sequence->direction == DIRECTION_RESPONSE && !part->end) ||
               out_of_order(sequence, "a receipt where none can be", error);
    if (part->type == PART_HEAD && !order_head(sequence, part, head, error))
        return false;
    if (sequence->phase == AWAITS_HEAD && (part->type != PART_HEAD || part->end))
        return out_of_order(sequence, "no final head", error);
    if (part->type == PART_TRAILERS && !part->end)
        return out_of_order(sequence, "trailers that do not end it", error);
    if (part->type == PART_TRAILERS && !trailers_check(part->payload, error))
        return invalid(sequence, error);
    if (part->end)
        sequence->phase = AWAITS_NOTHING;
    return true;
}

bool sequence_step_relayed(struct sequence *sequence, const struct part *part, struct error *error)
{
    struct head head;
    return order(sequence, part, &head, error);
}

static bool frame_request(struct sequence *sequence, const struct head *head, struct error *error)
{
    sequence->request = request_kind_of(head);
    sequence->tunnel = sequence->request == REQUEST_CONNECT || sequence->request == REQUEST_UPGRADE;
    sequence->measured = head->has_length && !sequence->tunnel;
    sequence->remaining = head->length;
    if (sequence->tunnel && head->length)
        return fail(error, CHECK_RECORD_FORMAT, "a request for a tunnel cannot have a body");
    struct host_port named;
    struct error ignored;
    if (sequence->request != REQUEST_CONNECT &&
        (!host_port_parse(head->authority, 443, &named, &ignored) ||
         strcmp(named.host, sequence->origin) != 0))
        return fail(error, CHECK_RECORD_FORMAT, "the request is for \"%.*s\" on a channel to %s",
                    SPAN_ARGS(span_first(head->authority, NAME_SIZE)), sequence->origin);
    return true;
}

static bool frame_response(struct sequence *sequence, const struct head *head, struct error *error)
{
    enum response_kind kind = response_kind_of(sequence->request, head->status);
    sequence->tunnel = kind == RESPONSE_TUNNEL;
    sequence->bodiless = kind == RESPONSE_BODILESS;
    sequence->measured = sequence->bodiless || (kind == RESPONSE_BODY && head->has_length);
    sequence->remaining = kind == RESPONSE_BODY ? head->length : 0;
    return kind != RESPONSE_INVALID ||
           fail(error, CHECK_RECORD_FORMAT, "the response is 101, but no upgrade was asked for");
}

bool sequence_step(struct sequence *sequence, const struct part *part, struct error *error)
{
    const char *name = direction_name(sequence->direction);
    struct head head = {0};
    if (!order(sequence, part, &head, error))
        return false;
    if (part->type == PART_HEAD &&
        !(sequence->direction == DIRECTION_REQUEST ? frame_request : frame_response)(sequence,
                                                                                     &head, error))
        return false;
    if (part->type == PART_TRAILERS && sequence->tunnel)
        return out_of_order(sequence, "trailers in a tunnel", error);
    if (part->type == PART_DATA && sequence->measured) {
        if (part->payload.len > sequence->remaining)
            return fail(error, CHECK_RECORD_FORMAT, "the %s has more body than its head allows",
                        name);
        sequence->remaining -= part->payload.len;
    }
    if (!part->end || !sequence->measured || !sequence->remaining)
        return true;
    if (sequence->hides_length)
        return fail(error, CHECK_RECORD_FORMAT, "the %s ends short of its content-length", name);
    return fail(error, CHECK_RECORD_FORMAT,
                "the %s ends %" PRIu64 " bytes short of its content-length", name,
                sequence->remaining);
}
