#include "common/audit/record/sealing.h"
#include "common/audit/record/verifier_private.h"

/* A middlebox has no key, so what it makes must not pass for a sealed part. */
static bool check_unsealed(const struct verifier *verifier, struct span list, size_t source,
                           struct error *error)
{
    const struct log_checker *checker = &verifier->checker;
    struct reader reader = reader_of(list);
    for (struct field field; fields_next(&reader, &field);) {
        if (!span_is(field.name, SEAL_FIELD) &&
            !seals_find_like(checker->path->seals, checker->direction, field.name))
            continue;
        error_set(error, CHECK_PERMISSION, "%s made a %s with %.*s, which only an end may send",
                  path_party_name(checker->path, source), direction_name(checker->direction),
                  SPAN_ARGS(field.name));
        return verifier_blame(verifier, suspect_at(source), error);
    }
    return true;
}

bool verifier_open(struct verifier *verifier, size_t source, struct part *part, struct error *error)
{
    const struct log_checker *checker = &verifier->checker;
    const struct path *path = checker->path;
    bool fields = record_has_fields(part->type);
    if (source != far_end(verifier))
        return !fields || !path->seals || check_unsealed(verifier, part->payload, source, error);
    if (!sealing_applies(path->seals, checker->direction, part->type))
        return !fields || !path->parties[source].current ||
               !fields_find(part->payload, SEAL_FIELD, NULL) ||
               verifier_refuse(verifier, CHECK_RECORD_FORMAT, source,
                               "sent a seal, but the site lists nothing for one", error);
    struct sealing sealing = {checker->tagger, path->seals, checker->direction, checker->number,
                              checker->counts[source] - 1};
    return part_open(&sealing, part, &verifier->opened, error) ||
           verifier_blame(verifier, suspect_at(source), error);
}
