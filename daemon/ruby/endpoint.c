#include "ruby/endpoint.h"

#include <string.h>

#include "bpf/walk/entry_frames.h"
#include "profile/frame.h"
#include "ruby/class_cache.h"
#include "ruby/encoding.h"
#include "ruby/ids.h"
#include "ruby/rails.h"
#include "ruby/route.h"

#define MAX_SYMBOLS 1024

struct endpoint_cache {
    struct class_cache *classes;
    GHashTable *symbols; // the names of static ones, which never change
    struct rails_search rails;
};

struct endpoint_cache *endpoint_cache_new(void)
{
    struct endpoint_cache *cache = g_new0(struct endpoint_cache, 1);

    cache->classes = class_cache_new();
    cache->symbols = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return cache;
}

void endpoint_cache_free(struct endpoint_cache *cache)
{
    g_hash_table_unref(cache->symbols);
    class_cache_free(cache->classes);
    g_free(cache);
}

// A queue's own class, which is named like a job but runs the real one.
static bool is_runner(const char *prefix)
{
    static const char *const runners[] = {"Sidekiq::ActiveJob::Wrapper#", "Resque::Worker#",
                                          "Resque::Job#", "GoodJob::Job#", NULL};

    return g_str_has_suffix(prefix, "::JobWrapper#") || g_strv_contains(runners, prefix);
}

static bool is_job(enum raw_role role, const char *prefix)
{
    if (!*prefix || is_runner(prefix))
        return false;
    // Any class may have a method `perform`.
    return role != RAW_ROLE_PERFORM || g_str_has_suffix(prefix, "Job#") ||
           g_str_has_suffix(prefix, "Worker#");
}

static char *symbol_name(struct endpoint_cache *cache, const struct ruby *ruby, uint64_t symbol)
{
    char *name = g_hash_table_lookup(cache->symbols, GSIZE_TO_POINTER(symbol));

    if (!name && (name = ruby_static_symbol_name(ruby, symbol))) {
        if (g_hash_table_size(cache->symbols) >= MAX_SYMBOLS)
            g_hash_table_remove_all(cache->symbols);
        g_hash_table_insert(cache->symbols, GSIZE_TO_POINTER(symbol), name);
    }
    return g_strdup(name);
}

// The kernel cannot wait for a page that is swapped out or being moved, and the daemon can. What it
// reads is the sample's own if no collection has begun since.
static enum entry_found read_late(const struct ruby *ruby, const struct raw_sample *sample,
                                  struct raw_entry_point *entry, struct raw_text *action)
{
    const struct memory *memory = &ruby->memory;
    const struct walk_layout *layout = &ruby->vm->walk;
    struct ruby_object object;
    struct memo_stamps stamps;
    uint32_t gc_flags;

    if (entry->role == RAW_ROLE_ACTION &&
        !entry_read_action(memory, layout, sample->action_name, &object, action))
        return ENTRY_UNREADABLE;
    const enum entry_found found =
        entry_read_class(memory, layout, entry->address, entry->role, &object);
    if (!entry->key || !walk_gc_flags(memory, layout, layout->gc_flags, &gc_flags))
        return ENTRY_UNREADABLE;
    memo_stamp(memory, layout, sample, gc_flags, &(__u64){0}, &stamps);
    if (entry_subject_key(&stamps, entry->address) != entry->key)
        return ENTRY_UNREADABLE;
    if (found == ENTRY_FOUND) {
        entry->address = object.address;
        entry->key = memo_class_key(&stamps, layout, &object);
    }
    return found;
}

static char *route_name(struct endpoint_cache *cache, const struct ruby *ruby,
                        const struct raw_sample *sample)
{
    if (sample->action.length)
        return route_place(ruby, sample);

    g_autofree char *method =
        sample->action_name ? symbol_name(cache, ruby, sample->action_name) : NULL;
    return method && route_is_pattern(method) ? g_steal_pointer(&method) : NULL;
}

// `prefix` is that of the app's class, and empty if there is no app or it has no name.
static char *rack_name(struct endpoint_cache *cache, const struct ruby *ruby,
                       const struct raw_sample *sample, const char *prefix)
{
    g_autofree char *route = route_name(cache, ruby, sample);

    if (*prefix) {
        g_autofree char *app = g_strndup(prefix, strlen(prefix) - 1);
        return g_strjoin(" ", app, route, NULL);
    }
    if (route)
        return g_steal_pointer(&route);
    // In a Rails app this is middleware, which would stand as one more endpoint among the actions.
    return rails_search(&cache->rails, ruby) == RAILS_ABSENT ? g_strdup(ENDPOINT_RACK) : NULL;
}

static char *action_name(struct endpoint_cache *cache, const struct ruby *ruby,
                         const struct raw_sample *sample, const struct raw_text *text,
                         const char *prefix)
{
    if (!*prefix)
        return NULL;

    g_autofree char *action = text->length ? ruby_raw_text_to_utf8(ruby, text)
                                           : symbol_name(cache, ruby, sample->action_name);
    return action ? g_strconcat(prefix, action, NULL) : g_strdup(FRAME_UNKNOWN);
}

// The outermost decides: a job that an action performs on the spot is that action's time.
char *endpoint_name(struct endpoint_cache *cache, const struct ruby *ruby,
                    const struct raw_sample *sample)
{
    const size_t count = MIN(sample->entry_point_count, RAW_MAX_ENTRY_POINTS);

    // A hash comes only once, so none may be passed over.
    for (size_t i = 0; i < count; i++) {
        const struct raw_entry_point *entry = &sample->entry_points[i];
        if (entry->name_hash)
            class_cache_renew(cache->classes, entry->address, entry->key, entry->name_hash);
    }
    for (size_t i = 0; i < count; i++) {
        struct raw_entry_point entry = sample->entry_points[i];
        struct raw_text text = sample->action;
        const enum entry_found found =
            entry.is_unread ? read_late(ruby, sample, &entry, &text) : ENTRY_FOUND;

        if (found == ENTRY_NONE)
            continue;
        if (found == ENTRY_UNREADABLE)
            return g_strdup(FRAME_UNKNOWN);

        const char *prefix =
            entry.role == RAW_ROLE_RACK_SERVER
                ? ""
                : class_cache_prefix(cache->classes, ruby, entry.address, entry.key);
        if (!prefix)
            return g_strdup(FRAME_UNKNOWN);
        if (entry.role == RAW_ROLE_ACTION)
            return action_name(cache, ruby, sample, &text, prefix);
        if (entry_role_is_rack(entry.role)) {
            char *name = rack_name(cache, ruby, sample, prefix);
            if (name)
                return name;
            continue;
        }
        if (is_job(entry.role, prefix))
            return g_strconcat(prefix, "perform", NULL);
    }
    return NULL;
}
