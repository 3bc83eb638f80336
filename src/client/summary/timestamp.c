#include "client/summary/timestamp.h"

#include <stdio.h>
#include <time.h>

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
    DATE_LEN = sizeof "2026-01-02" - 1,
};

static const int64_t time_max = 253402300799; /* the end of 9999 */

static bool take_one_of(struct span *text, const char *bytes)
{
    bool found = text->len && span_has(span_text(bytes), (char)text->data[0]);
    *text = span_after(*text, found);
    return found;
}

static bool take_number(struct span *text, size_t digits, unsigned most, int *value)
{
    uint64_t number;
    if (text->len < digits || !span_to_number(span_first(*text, digits), &number) || number > most)
        return false;
    *text = span_after(*text, digits);
    *value = (int)number;
    return true;
}

static bool take_date(struct span *text, int64_t *time)
{
    int year, month, day;
    if (!take_number(text, 4, 9999, &year) || !take_one_of(text, "-") ||
        !take_number(text, 2, 12, &month) || !take_one_of(text, "-") ||
        !take_number(text, 2, 31, &day))
        return false;
    struct tm parts = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *time = timegm(&parts);
    /* A day that does not exist has been moved to another month. */
    return year >= 1970 && parts.tm_mon == month - 1;
}

static bool take_hour_and_minute(struct span *text, int *seconds)
{
    int hour, minute;
    if (!take_number(text, 2, 23, &hour) || !take_one_of(text, ":") ||
        !take_number(text, 2, 59, &minute))
        return false;
    *seconds = hour * HOUR + minute * MINUTE;
    return true;
}

static size_t count_digits(struct span text)
{
    size_t count = 0;
    while (count < text.len && text.data[count] >= '0' && text.data[count] <= '9')
        count++;
    return count;
}

bool timestamp_parse(struct span text, int64_t *time)
{
    int clock, second, offset = 0;
    if (!take_date(&text, time) || !take_one_of(&text, "Tt ") ||
        !take_hour_and_minute(&text, &clock) || !take_one_of(&text, ":") ||
        !take_number(&text, 2, 60, &second))
        return false;
    if (span_starts(text, ".") && count_digits(span_after(text, 1)))
        text = span_after(text, 1 + count_digits(span_after(text, 1)));
    bool west = span_starts(text, "-");
    if (!take_one_of(&text, "Zz") &&
        !(take_one_of(&text, "+-") && take_hour_and_minute(&text, &offset)))
        return false;
    *time += clock + second + (west ? offset : -offset);
    return !text.len && *time >= 0 && *time <= time_max;
}

bool timestamp_parse_since(struct span text, int64_t now, int64_t *time)
{
    static const struct {
        const char *name;
        int seconds;
    } units[] = {{"s", 1}, {"m", MINUTE}, {"h", HOUR}, {"d", DAY}, {"w", 7 * DAY}};
    size_t digits = count_digits(text);
    uint64_t count;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (span_is(span_after(text, digits), units[i].name) &&
            span_to_number(span_first(text, digits), &count)) {
            bool within = count < (uint64_t)(now / units[i].seconds);
            *time = within ? now - (int64_t)count * units[i].seconds : 0;
            return true;
        }
    }
    return text.len == DATE_LEN ? take_date(&text, time) : timestamp_parse(text, time);
}

const char *timestamp_text(int64_t time, char text[TIMESTAMP_SIZE])
{
    struct tm parts;
    if (!gmtime_r(&(time_t){time}, &parts) || !strftime(text, TIMESTAMP_SIZE, "%FT%TZ", &parts))
        snprintf(text, TIMESTAMP_SIZE, "0000-00-00T00:00:00Z");
    return text;
}

/* As 2026-01-02 03:04:05. */
static void timestamp_readable(int64_t time, char text[TIMESTAMP_SIZE])
{
    text[strlen(timestamp_text(time, text)) - 1] = '\0';
    text[DATE_LEN] = ' ';
}

const char *period_text(int64_t first, int64_t last, char text[PERIOD_SIZE])
{
    char from[TIMESTAMP_SIZE], to[TIMESTAMP_SIZE];
    timestamp_readable(first, from);
    timestamp_readable(last, to);
    if (first == last)
        snprintf(text, PERIOD_SIZE, "%s", from);
    else
        snprintf(text, PERIOD_SIZE, "%s to %s", from,
                 first / DAY == last / DAY ? to + DATE_LEN + 1 : to);
    return text;
}
