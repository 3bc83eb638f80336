#include "common/config/section.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/config/edition.h"

struct sections {
    struct renewables renewables;
    struct section *latest;
    struct config *former; /* kept; it has those before it in the same way */
};

struct follower {
    struct follower *next;
    struct section *section;
};

struct section {
    struct renewable renewable;
    struct section *earlier;
    struct node node; /* in the whole */
    section_reader *read;
    void *context;
    int error_at;
    struct follower *followers;
    atomic_size_t users;

    pthread_mutex_t lock; /* of what follows */
    struct config *edition;
    const void *object;
};

/* The section that this thread is reading. */
static _Thread_local struct section *reading;

struct config *config_whole(struct config *config)
{
    return config->whole ? config->whole : config;
}

bool config_is_replaced(struct config *edition)
{
    return edition->replaced || config_whole(edition)->replaced;
}

/* ---- Editions ---- */

/* Takes `edition`. */
static void publish(struct section *section, struct config *edition, const void *object)
{
    pthread_mutex_lock(&section->lock);
    struct config *old = section->edition;
    section->edition = edition;
    section->object = object;
    pthread_mutex_unlock(&section->lock);
    if (old)
        old->replaced = true;
    config_release(old);
}

const void *section_take(struct section *section, struct config **edition)
{
    pthread_mutex_lock(&section->lock);
    *edition = section->edition ? config_hold(section->edition) : NULL;
    const void *object = section->object;
    pthread_mutex_unlock(&section->lock);
    return object;
}

static bool load(struct renewable *renewable, struct error *error)
{
    struct section *section = CONTAINER_OF(renewable, struct section, renewable), *outer = reading;
    struct node node = section->node;
    if (!(node.config = config_new_edition(node.config)))
        return fail_memory(error);
    reading = section;
    const void *object = section->read(node, section->context);
    reading = outer;
    bool ok = config_ok(node.config);
    *error = node.config->error;
    section->error_at = node.config->error_at;
    if (ok && object)
        publish(section, node.config, object);
    else
        config_release(node.config);
    /* A whole that was replaced may have dropped its editions, and would be kept by this one. */
    if (!section->node.config->holders)
        publish(section, NULL, NULL);
    for (const struct follower *each = section->followers; ok && each; each = each->next)
        each->section->renewable.outdated = true;
    return ok;
}

void config_each_edition(struct config *whole, void (*visit)(struct config *, void *),
                         void *context)
{
    struct section *section = whole->sections ? whole->sections->latest : NULL;
    for (; section; section = section->earlier) {
        struct config *edition;
        if (section_take(section, &edition))
            visit(edition, context);
        config_release(edition);
    }
}

void sections_drop_editions(struct sections *sections)
{
    for (struct section *section = sections->latest; section; section = section->earlier)
        publish(section, NULL, NULL);
}

/* ---- Sections ---- */

static void release_sections(void *object)
{
    struct sections *sections = object;
    for (struct section *section; (section = sections->latest); free(section)) {
        sections->latest = section->earlier;
        renewable_forget(&section->renewable);
        pthread_mutex_destroy(&section->lock);
    }
    config_let_go(sections->former);
}

static struct section *section_new(struct config *whole)
{
    if (!whole->sections)
        whole->sections =
            config_own(whole, config_alloc(whole, 1, sizeof *whole->sections), release_sections);
    struct section *section = whole->sections ? calloc(1, sizeof *section) : NULL;
    if (!section)
        return NULL;
    section->renewable.load = load;
    section->earlier = whole->sections->latest;
    pthread_mutex_init(&section->lock, NULL);
    return whole->sections->latest = section;
}

struct section *node_section(struct node node, section_reader *read, void *context)
{
    struct config *config = node.config, *whole = config_whole(config);
    if (!config_ok(config)) {
        read(node, context); /* for the keys that it asks for, which may explain the error */
        return NULL;
    }
    struct section *section = section_new(whole);
    if (!section)
        return fail_memory_null(&config->error);
    section->node = node;
    section->node.config = whole;
    section->read = read;
    section->context = context;
    struct error error;
    if (renewable_load(&section->renewable, &whole->sections->renewables, &error))
        return section;
    config->error = error;
    config->error_at = section->error_at;
    return NULL;
}

static void release_edition(void *edition)
{
    config_release(edition);
}

void node_follows(struct node node, struct section *other)
{
    if (renewable_is_renewing())
        return;
    struct follower *follower = config_alloc(config_whole(node.config), 1, sizeof *follower);
    if (!follower) {
        node_fail(node, "out of memory");
        return;
    }
    *follower = (struct follower){other->followers, reading};
    other->followers = follower;
}

const void *node_needs(struct node node, struct section *other)
{
    if (!other || !config_ok(node.config))
        return NULL;
    node_follows(node, other);
    struct config *edition;
    const void *object = section_take(other, &edition);
    return config_own(node.config, edition, release_edition) ? object : NULL;
}

static void stop_using(void *section)
{
    ((struct section *)section)->users--;
}

void node_uses(struct node node, struct section *other)
{
    other->users++;
    config_own(node.config, other, stop_using);
}

/* ---- Renewing ---- */

void config_succeed(struct config *whole, struct config *former)
{
    former->replaced = true;
    if (whole->sections && former->sections)
        whole->sections->former = config_keep(former);
}

/* Connections from before a reload are still held to the lists as they change. A fault in those
 * files is for the running configuration to tell, if it still names them. */
static void renew_formers(struct sections *sections, thread_lender *lend)
{
    for (struct config **link = &sections->former, *former; (former = *link);) {
        struct sections *own = former->sections;
        if (former->keepers == 1) {
            *link = own->former;
            own->former = NULL;
            config_let_go(former);
            continue;
        }
        for (struct section *section = own->latest; section; section = section->earlier)
            if (!section->users)
                renewable_forget(&section->renewable);
        renewables_renew(&own->renewables, &(struct renewal){.lend = lend});
        link = &own->former;
    }
}

void config_renew(struct config *whole, struct renewal *renewal)
{
    if (!whole->sections)
        return;
    renew_formers(whole->sections, renewal->lend);
    renewables_renew(&whole->sections->renewables, renewal);
}
