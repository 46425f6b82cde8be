#include "ruby/endpoint.h"

#include "ruby/encoding.h"
#include "ruby/symbols.h"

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
char *endpoint_name(struct class_cache *classes, const struct ruby *ruby,
                    const struct raw_sample *sample)
{
    for (size_t i = 0; i < MIN(sample->entry_point_count, RAW_MAX_ENTRY_POINTS); i++) {
        const struct raw_entry_point *entry = &sample->entry_points[i];
        const char *prefix = class_cache_prefix(classes, ruby, entry->klass, entry->key);

        if (!prefix)
            return NULL;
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
