#include "ruby/endpoint.h"

#include "ruby/class.h"
#include "ruby/encoding.h"
#include "ruby/object.h"
#include "ruby/symbols.h"

#define MAX_CLASSES 1024
// An object that was extended has a singleton class, and then its modules, before its class.
#define MAX_EXTENSIONS 64

struct endpoints {
    GHashTable *prefixes; // by `key`; "" for a class without a name
};

struct endpoints *endpoints_new(void)
{
    struct endpoints *endpoints = g_new(struct endpoints, 1);

    endpoints->prefixes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return endpoints;
}

void endpoints_free(struct endpoints *endpoints)
{
    if (!endpoints)
        return;
    g_hash_table_unref(endpoints->prefixes);
    g_free(endpoints);
}

static char *read_prefix(const struct ruby *ruby, uint64_t klass)
{
    char *prefix = NULL;

    for (int i = 0; klass && i < MAX_EXTENSIONS; i++, klass = ruby_class_super(ruby, klass)) {
        if (!ruby_is(ruby, klass, RUBY_T_ICLASS) &&
            ruby_class_prefix(ruby, klass, &prefix) != CLASS_OF_OBJECT)
            break;
    }
    return prefix ? prefix : g_strdup("");
}

static const char *prefix_of(struct endpoints *endpoints, const struct ruby *ruby,
                             const struct raw_entry_point *entry)
{
    char *prefix = g_hash_table_lookup(endpoints->prefixes, GSIZE_TO_POINTER(entry->key));

    if (prefix)
        return prefix;
    if (g_hash_table_size(endpoints->prefixes) >= MAX_CLASSES)
        g_hash_table_remove_all(endpoints->prefixes);
    prefix = read_prefix(ruby, entry->klass);
    g_hash_table_insert(endpoints->prefixes, GSIZE_TO_POINTER(entry->key), prefix);
    return prefix;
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

// The outermost decides: a job that an action performs on the spot is that action's time.
char *endpoints_name(struct endpoints *endpoints, const struct ruby *ruby,
                     const struct raw_sample *sample)
{
    for (size_t i = 0; i < MIN(sample->entry_point_count, RAW_MAX_ENTRY_POINTS); i++) {
        const struct raw_entry_point *entry = &sample->entry_points[i];
        const char *prefix = prefix_of(endpoints, ruby, entry);

        if (entry->role == RAW_ROLE_ACTION) {
            g_autofree char *action = sample->action.length
                                          ? ruby_raw_text_to_utf8(ruby, &sample->action)
                                          : ruby_symbol_name(ruby, sample->action_name);
            return *prefix && action ? g_strconcat(prefix, action, NULL) : NULL;
        }
        if (is_job(entry->role, prefix))
            return g_strconcat(prefix, "perform", NULL);
    }
    return NULL;
}
