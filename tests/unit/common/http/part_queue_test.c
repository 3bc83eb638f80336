#include "common/http/part_queue.h"

#include "support/unit.h"

static void put(struct part_queue *queue, enum part_type type, struct span payload, bool end)
{
    assert_true(
        part_queue_put(queue, &(struct part){.type = type, .end = end, .payload = payload}));
}

static void tiny_pieces_join_into_blocks(void **state)
{
    (void)state;
    struct part_queue queue = {0};
    for (size_t i = 0; i <= PART_QUEUE_BLOCK; i++)
        put(&queue, PART_DATA, span_text("a"), false);
    put(&queue, PART_DATA, span_of(NULL, 0), true);
    assert_int_equal(queue.weight, PART_QUEUE_BLOCK + 1 + 2 * PART_QUEUE_OVERHEAD);
    struct part part;
    assert_true(part_queue_lend(&queue, &part));
    assert_true(part.payload.len == PART_QUEUE_BLOCK && !part.end);
    assert_true(part_queue_lend(&queue, &part));
    assert_true(part.payload.len == 1 && part.end);
    assert_false(part_queue_lend(&queue, &part));
    assert_true(!queue.weight && !queue.entries.data && !queue.lent.data);
}

static void a_lent_part_stays_while_more_arrives(void **state)
{
    (void)state;
    static const uint8_t zeros[3 * PART_QUEUE_BLOCK];
    struct part_queue queue = {0};
    struct part part;
    put(&queue, PART_DATA, span_text("first"), false);
    assert_true(part_queue_lend(&queue, &part));
    put(&queue, PART_DATA, span_of(zeros, sizeof zeros), false);
    assert_span(part.payload, "first");
    part_queue_clear(&queue);
}

static void bytes_keep_their_order_under_any_mix_of_putting_and_consuming(void **state)
{
    (void)state;
    static uint8_t bytes[4 * 1024 * 1024];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i % 251);
    struct span unput = span_of(bytes, sizeof bytes), unseen = unput;
    struct part_queue queue = {0};
    while (unseen.len) {
        size_t len = random_below(&seed, (size_t)2 << random_below(&seed, 19));
        struct part part;
        if (random_below(&seed, 2)) {
            put(&queue, PART_DATA, span_first(unput, len), false);
            unput = span_after(unput, len);
        } else if (part_queue_peek(&queue, &part)) {
            struct span seen = span_first(part.payload, len);
            assert_true(span_equal(seen, span_first(unseen, seen.len)));
            unseen = span_after(unseen, seen.len);
            part_queue_consume(&queue, seen.len);
        }
    }
    assert_int_equal(queue.weight, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiny_pieces_join_into_blocks),
        cmocka_unit_test(a_lent_part_stays_while_more_arrives),
        cmocka_unit_test(bytes_keep_their_order_under_any_mix_of_putting_and_consuming),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
