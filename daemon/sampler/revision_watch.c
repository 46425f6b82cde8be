#include "sampler/revision_watch.h"

#include <stdatomic.h>

#include "base/clock.h"

#define THREADS  2
#define RETRY_NS (30 * NS_PER_SECOND)

// The watch and the pool each hold a reference.
struct revision_lookup {
    pid_t pid;
    struct revision_places places;
    atomic_bool has_ended;
    bool is_answered;
    char *version;
};

static void places_set(struct revision_places *places, const struct revision_places *to)
{
    const struct revision_places old = *places;

    *places = (struct revision_places){g_strdup(to->directory), g_strdup(to->gemfile),
                                       g_strdup(to->script)};
    g_free(old.directory);
    g_free(old.gemfile);
    g_free(old.script);
}

static void lookup_clear(void *item)
{
    struct revision_lookup *lookup = item;

    places_set(&lookup->places, &(struct revision_places){0});
    g_free(lookup->version);
}

static void lookup_release(void *lookup)
{
    g_atomic_rc_box_release_full(lookup, lookup_clear);
}

static void look_up(void *item, G_GNUC_UNUSED void *data)
{
    struct revision_lookup *lookup = item;

    lookup->is_answered = revision_read(lookup->pid, &lookup->places, &lookup->version);
    atomic_store(&lookup->has_ended, true);
    lookup_release(lookup);
}

GThreadPool *revision_pool_new(void)
{
    return g_thread_pool_new_full(look_up, NULL, lookup_release, THREADS, FALSE, NULL);
}

void revision_pool_free(GThreadPool *pool)
{
    g_thread_pool_free(pool, TRUE, TRUE);
}

void revision_watch_set(struct revision_watch *watch, const struct revision_places *places,
                        const char *version)
{
    revision_watch_clear(watch);
    places_set(&watch->places, places);
    watch->version = g_strdup(version);
}

void revision_watch_inherit(struct revision_watch *watch, const struct revision_watch *parent)
{
    revision_watch_set(watch, &parent->places, parent->version);
    watch->retry_ns = parent->retry_ns;
    if (parent->lookup)
        watch->lookup = g_atomic_rc_box_acquire(parent->lookup);
}

static bool has_news(const struct revision_watch *watch, const struct revision_places *places)
{
    return g_strcmp0(places->directory, watch->places.directory) != 0 ||
           (!watch->version && (g_strcmp0(places->gemfile, watch->places.gemfile) != 0 ||
                                g_strcmp0(places->script, watch->places.script) != 0));
}

void revision_watch_move(struct revision_watch *watch, GThreadPool *pool, pid_t pid,
                         const struct revision_places *places)
{
    if (watch->lookup || !places->directory ||
        (watch->retry_ns ? clock_now_ns() < watch->retry_ns : !has_news(watch, places)))
        return;
    places_set(&watch->places, places);
    watch->lookup = g_atomic_rc_box_new0(struct revision_lookup);
    watch->lookup->pid = pid;
    // The roots of an app that has a version have been read, or come second.
    places_set(&watch->lookup->places,
               watch->version ? &(struct revision_places){.directory = places->directory} : places);
    g_thread_pool_push(pool, g_atomic_rc_box_acquire(watch->lookup), NULL);
}

bool revision_watch_poll(struct revision_watch *watch)
{
    const struct revision_lookup *lookup = watch->lookup;

    if (!lookup || !atomic_load(&lookup->has_ended))
        return false;
    watch->retry_ns = lookup->is_answered ? 0 : clock_now_ns() + RETRY_NS;
    // A process that has gone to work in some other directory still runs its release.
    if (lookup->version) {
        g_free(watch->version);
        watch->version = g_strdup(lookup->version);
    }
    g_clear_pointer(&watch->lookup, lookup_release);
    return true;
}

void revision_watch_clear(struct revision_watch *watch)
{
    g_clear_pointer(&watch->lookup, lookup_release);
    g_clear_pointer(&watch->version, g_free);
    places_set(&watch->places, &(struct revision_places){0});
    watch->retry_ns = 0;
}
