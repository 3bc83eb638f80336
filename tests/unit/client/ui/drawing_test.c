/* The drawing and the progress bar, in the cases that honest peers do not produce. */
#include "support/unit.h"

#include "client/ui/drawing.h"
#include "client/ui/progress.h"

static struct grant grant = {.service = "cache", .url = ""};
static struct identity first = {.name = "first.test", .grant = &grant};
static struct identity second = {.name = "second.test", .grant = &grant};

static struct path example_path(void)
{
    struct tls_params segment = {.version = TLS_1_3, .suite = 0x1301, .group = 29};
    return (struct path){
        .verdict = VERDICT_AUDITED,
        .origin = "origin.test",
        .count = 4,
        .parties = {{.role = ROLE_CLIENT},
                    {.role = ROLE_MIDDLEBOX, .trust = TRUST_ANCHOR, .identity = &first},
                    {.role = ROLE_MIDDLEBOX, .trust = TRUST_ANCHOR, .identity = &second},
                    {.role = ROLE_SERVER, .trust = TRUST_ANCHOR}},
        .segments = {segment, segment, segment},
    };
}

static const char *text_of(struct buf *out)
{
    static char text[16 * 1024];
    assert_true(span_to_text(buf_span(out), text, sizeof text));
    buf_clear(out);
    return text;
}

static const char *draw(struct report report, size_t columns)
{
    struct buf out = {0};
    report.method = span_text("GET");
    report.url = span_text("https://origin.test/");
    drawing_put(&out, &report, &(struct terminal){.columns = columns});
    return text_of(&out);
}

/* Each of the NULL-terminated `words` follows the one before. */
static void assert_in_order(const char *text, const char *const *words)
{
    for (const char *at = text; *words; words++) {
        const char *found = strstr(at, *words);
        if (!found)
            FAIL("no \"%s\" in its place in:\n%s", *words, text);
        else
            at = found + strlen(*words);
    }
}
#define ASSERT_IN_ORDER(text, ...) assert_in_order(text, (const char *const[]){__VA_ARGS__, NULL})

static void only_suspects_are_marked_and_none_is_cleared(void **state)
{
    (void)state;
    struct path path = example_path();
    struct findings findings = {.has_source = true, .source = 3};
    struct error error = {.check = CHECK_RECORD_TAG, .suspects = 1 << 2};
    const char *text =
        draw((struct report){.path = &path, .findings = &findings, .error = &error}, 80);
    ASSERT_IN_ORDER(text, "first.test --", "nothing in the part that was checked",
                    "second.test SUSPECT", "origin.test  server", "refused", "record-tag");
    assert_null(strstr(strstr(text, "SUSPECT"), "changed nothing"));
}

static void a_response_from_a_middlebox_says_nothing_of_those_beyond(void **state)
{
    (void)state;
    struct path path = example_path();
    struct findings findings = {.has_source = true, .source = 1, .answered = true};
    const char *text =
        draw((struct report){.path = &path, .findings = &findings, .status = 403}, 80);
    ASSERT_IN_ORDER(text, "first.test", "made this response", "second.test", "403 Forbidden",
                    "made by first.test");
    assert_null(strstr(text, "changed nothing"));
}

static void what_lies_beyond_a_gateway_is_hearsay(void **state)
{
    (void)state;
    struct path path = example_path();
    path.verdict = VERDICT_PARTIAL;
    path.count = 3;
    path.parties[2].role = ROLE_GATEWAY;
    path.beyond = (struct hearsay){.present = true,
                                   .segment = {.version = TLS_1_2, .suite = 0xc02b, .group = 29}};
    struct findings findings = {.has_source = true, .source = 2};
    const char *text =
        draw((struct report){.path = &path, .findings = &findings, .status = 200}, 80);
    ASSERT_IN_ORDER(text, "second.test", " gateway ", ": segment 3  TLS 1.2", "stock server",
                    "hearsay", "partial", "up to the gateway");
    assert_null(strstr(text, "made this response"));
}

static void long_and_odd_text_stays_inside_the_width(void **state)
{
    (void)state;
    char name[200] = "";
    memset(name, 'n', sizeof name - 1);
    char *permissions[] = {name, "response-body"};
    struct grant wordy = {"caf\xc3\xa9 \x1b[2J", "", NULL, 0, permissions, COUNT_OF(permissions)};
    struct identity identity = {.grant = &wordy};
    memcpy(identity.name, name, sizeof name);
    struct path path = example_path();
    path.parties[1].identity = &identity;
    memcpy(path.origin, name, sizeof name);
    struct change change = {1, DIRECTION_REQUEST, CHANGE_HEADER, CHANGE_ADD, name, false};
    struct findings findings = {
        .has_source = true, .source = 3, .changes = &change, .change_count = 1};
    struct error error = {.check = CHECK_PERMISSION, .suspects = 0xf};
    for (size_t columns = 40; columns <= 80; columns++) {
        struct span rest = span_text(
            draw((struct report){.path = &path, .findings = &findings, .error = &error}, columns));
        while (rest.len) {
            struct span line = span_split(&rest, '\n');
            assert_in_range(line.len, 0, columns);
            for (size_t i = 0; i < line.len; i++)
                assert_in_range(line.data[i], ' ', '~');
        }
    }
}

static void the_bar_fills_the_width_and_tells_the_time_left(void **state)
{
    (void)state;
    struct progress progress = progress_start(8 << 20, 5000);
    progress_advance(&progress, 2 << 20, 7000, false);
    for (size_t columns = 2; columns < 200; columns++) {
        struct buf out = {0};
        progress_put_line(&out, &progress, &(struct terminal){.columns = columns});
        const char *line = text_of(&out);
        assert_int_equal(strlen(line), columns - 1);
        if (columns == 80)
            ASSERT_IN_ORDER(line, "#.", " 25%", "2.0 MiB", "1.0 MiB/s", "0:06 left");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_suspects_are_marked_and_none_is_cleared),
        cmocka_unit_test(a_response_from_a_middlebox_says_nothing_of_those_beyond),
        cmocka_unit_test(what_lies_beyond_a_gateway_is_hearsay),
        cmocka_unit_test(long_and_odd_text_stays_inside_the_width),
        cmocka_unit_test(the_bar_fills_the_width_and_tells_the_time_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
