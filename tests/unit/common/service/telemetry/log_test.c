#include "support/unit.h"

#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

#include "common/service/telemetry/log.h"

struct totals {
    json_int_t lines, dropped, rate_limited;
    char message[ERROR_MESSAGE_SIZE]; /* of the last event */
};

static void open_log(int fd)
{
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", fd);
    struct error error;
    assert_true(log_open(path, &error));
}

/* Counts lines, each of which must be JSON, until the end or until `enough` are accounted for. */
static struct totals count_lines(FILE *file, json_int_t enough)
{
    struct totals totals = {0};
    char line[2048];
    while (totals.lines + totals.dropped < enough && fgets(line, sizeof line, file)) {
        json_t *json = json_loads(line, 0, NULL);
        assert_non_null(json);
        totals.lines += !json_object_get(json, "dropped");
        totals.dropped += json_integer_value(json_object_get(json, "dropped"));
        totals.rate_limited += json_integer_value(json_object_get(json, "rate_limited"));
        const char *message = json_string_value(json_object_get(json, "message"));
        snprintf(totals.message, sizeof totals.message, "%s", message ? message : "");
        json_decref(json);
    }
    fclose(file);
    return totals;
}

static void keeps_hostile_text_on_one_line(void **state)
{
    (void)state;
    FILE *file = tmpfile();
    open_log(fileno(file));
    log_report(&(struct report){.status = 200}, false);
    log_event("test", "%s", "\"\n\xff");
    log_close();
    struct totals totals = count_lines(file, INT32_MAX);
    assert_int_equal(totals.lines, 1);
    assert_string_equal(totals.message, "\"\\x0a\\xff");
}

static void counts_the_errors_past_the_rate_limit(void **state)
{
    (void)state;
    FILE *file = tmpfile();
    open_log(fileno(file));
    struct error error = {.check = CHECK_TLS};
    for (int i = 0; i < 10 * LOG_ERROR_BURST; i++)
        log_report(&(struct report){.error = &error}, false);
    log_close();
    struct totals totals = count_lines(file, INT32_MAX);
    assert_true(totals.lines + totals.dropped >= LOG_ERROR_BURST);
    assert_true(totals.rate_limited > 0);
    assert_int_equal(totals.lines + totals.dropped + totals.rate_limited, 10 * LOG_ERROR_BURST);
}

/* More than both buffers and a pipe hold. */
static int flood(void)
{
    int count = 3 * LOG_QUEUE_BYTES / 400;
    for (int i = 0; i < count; i++)
        log_event("test", "%390d", i);
    return count;
}

static void counts_what_a_blocked_reader_missed(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    open_log(ends[1]);
    int count = flood();
    struct totals totals = count_lines(fdopen(ends[0], "r"), count);
    log_close();
    close(ends[1]);
    assert_true(totals.dropped > 0);
    assert_int_equal(totals.lines + totals.dropped, count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_hostile_text_on_one_line),
        cmocka_unit_test(counts_the_errors_past_the_rate_limit),
        cmocka_unit_test(counts_what_a_blocked_reader_missed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
