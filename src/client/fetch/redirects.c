#include "client/fetch/redirects.h"

#include <inttypes.h>

const struct url *redirects_url(const struct redirects *redirects)
{
    return redirects->redirects ? &redirects->current : &redirects->first;
}

bool redirects_has_body(const struct redirects *redirects, const struct options *options)
{
    return options->data.count && !redirects->body_dropped;
}

/* As in curl, -X holds for every request, whatever the redirect. */
const char *redirects_method(const struct redirects *redirects, const struct options *options)
{
    if (options->method)
        return options->method;
    if (options->head)
        return "HEAD";
    return redirects_has_body(redirects, options) ? "POST" : "GET";
}

bool redirects_is_foreign(const struct redirects *redirects)
{
    return !span_equal(redirects_url(redirects)->authority, redirects->first.authority);
}

struct span redirects_userinfo(const struct redirects *redirects)
{
    const struct buf *own = &redirects_url(redirects)->userinfo;
    return buf_span(buf_len(own) || redirects_is_foreign(redirects) ? own
                                                                    : &redirects->first.userinfo);
}

struct span redirect_location(const struct options *options, unsigned status, struct span fields)
{
    struct span location;
    bool found = options->follow && status / 100 == 3 && fields_find(fields, "location", &location);
    return found ? location : span_of(NULL, 0);
}

bool redirects_plan(struct redirects *redirects, const struct options *options,
                    struct span location, struct error *error)
{
    if (redirects->redirects >= options->max_redirects)
        return fail(error, CHECK_REDIRECTS, "more than %" PRIu64 " redirects; see --max-redirs",
                    options->max_redirects);
    url_clear(&redirects->next);
    if (url_resolve(redirects_url(redirects), location, &redirects->next, error))
        return true;
    return fail_within(error, "cannot follow the redirect");
}

void redirects_follow(struct redirects *redirects, unsigned status)
{
    url_clear(&redirects->current);
    redirects->current = redirects->next;
    redirects->next = (struct url){0};
    redirects->redirects++;
    redirects->body_dropped |= status >= 301 && status <= 303;
}

void redirects_reset(struct redirects *redirects)
{
    url_clear(&redirects->current);
    url_clear(&redirects->next);
    *redirects = (struct redirects){.first = redirects->first};
}

void redirects_clear(struct redirects *redirects)
{
    redirects_reset(redirects);
    url_clear(&redirects->first);
}
