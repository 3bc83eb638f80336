#include "client/fetch/retry.h"

#include "common/http/date.h"

bool retry_error_is_transient(const struct options *options, enum check check)
{
    return check == CHECK_TIMEOUT || check == CHECK_RESOLVE ||
           (check == CHECK_CONNECT && options->retry_refused);
}

bool retry_status_is_transient(unsigned status)
{
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

/* 0 if the server names no time, or one that has passed. */
static uint64_t seconds_asked(struct span fields, time_t now)
{
    struct span value;
    uint64_t seconds;
    time_t then;
    if (!fields_find(fields, "retry-after", &value))
        return 0;
    if (span_to_number(value, &seconds))
        return seconds < UINT32_MAX ? seconds : UINT32_MAX;
    return date_parse(value, now, &then) && then > now ? (uint64_t)(then - now) : 0;
}

uint64_t retry_delay_ms(const struct options *options, uint64_t done, struct span fields,
                        time_t now)
{
    uint64_t seconds = seconds_asked(fields, now);
    if (seconds)
        return seconds * 1000;
    if (options->retry_delay_ms)
        return options->retry_delay_ms < RETRY_AFTER_MAX_MS ? options->retry_delay_ms
                                                            : RETRY_AFTER_MAX_MS;
    uint64_t delay = RETRY_FIRST_MS;
    for (; done && delay < RETRY_BACKOFF_MAX_MS; done--)
        delay *= 2;
    return delay < RETRY_BACKOFF_MAX_MS ? delay : RETRY_BACKOFF_MAX_MS;
}
