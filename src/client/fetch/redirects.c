#include "client/fetch/redirects.h"

#include <inttypes.h>

const struct url *course_url(const struct course *course)
{
    return course->redirects ? &course->current : &course->first;
}

bool course_has_body(const struct course *course, const struct options *options)
{
    return options->data.count && !course->body_dropped;
}

/* As in curl, -X holds for every request, whatever the redirect. */
const char *course_method(const struct course *course, const struct options *options)
{
    if (options->method)
        return options->method;
    if (options->head)
        return "HEAD";
    return course_has_body(course, options) ? "POST" : "GET";
}

bool course_is_foreign(const struct course *course)
{
    return !span_equal(course_url(course)->authority, course->first.authority);
}

struct span course_userinfo(const struct course *course)
{
    const struct buf *own = &course_url(course)->userinfo;
    return buf_span(buf_len(own) || course_is_foreign(course) ? own : &course->first.userinfo);
}

struct span redirect_location(const struct options *options, unsigned status, struct span fields)
{
    struct span location;
    bool found = options->follow && status / 100 == 3 && fields_find(fields, "location", &location);
    return found ? location : span_of(NULL, 0);
}

bool course_plan(struct course *course, const struct options *options, struct span location,
                 struct error *error)
{
    if (course->redirects >= options->max_redirects)
        return fail(error, CHECK_REDIRECTS, "more than %" PRIu64 " redirects; see --max-redirs",
                    options->max_redirects);
    url_clear(&course->next);
    if (url_resolve(course_url(course), location, &course->next, error))
        return true;
    error_prefix(error, "cannot follow the redirect");
    return false;
}

const char *course_objection(const struct course *course, const struct options *options)
{
    const char *method = course_method(course, options);
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return "a middlebox's redirect is followed only for GET and HEAD";
    if (!options->follow_middlebox &&
        !span_equal(course->next.authority, course_url(course)->authority))
        return "a middlebox's redirect to another origin is followed only with --follow-middlebox";
    return NULL;
}

void course_follow(struct course *course, unsigned status)
{
    url_clear(&course->current);
    course->current = course->next;
    course->next = (struct url){0};
    course->redirects++;
    course->body_dropped |= status >= 301 && status <= 303;
}

void course_reset(struct course *course)
{
    url_clear(&course->current);
    url_clear(&course->next);
    *course = (struct course){.first = course->first};
}

void course_clear(struct course *course)
{
    course_reset(course);
    url_clear(&course->first);
}
