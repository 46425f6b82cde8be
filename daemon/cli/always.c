#include "cli/always.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/parse.h"
#include "cli/push_history.h"
#include "collect/windows.h"
#include "store/coverage_file.h"

#define DEFAULT_RETENTION "7d"
#define DEFAULT_MAX_DISK  "1GiB"
#define GRACE_NS          (3600 * NS_PER_SECOND)
#define MIN_DISK          16384

struct always {
    bool kinds[PROFILE_TYPE_COUNT];
    struct store_options store_options; // with no path, there is no history
    bool path_was_given;
    bool keeps_requests;
    bool reads_coverage;
    struct coverage_watch *coverage;
    struct history history;
    struct pusher *pusher;
    struct memory_meter *meter;
};

void always_flags_clear(struct always_flags *flags)
{
    char *const texts[] = {flags->directory,  flags->retention,       flags->max_disk,
                           flags->push.url,   flags->push.token_path, flags->push.basic_path,
                           flags->push.tenant};

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_strfreev(flags->types);
    g_strfreev(flags->push.labels);
    g_strfreev(flags->push.dropped_labels);
}

static bool add_types(struct always *always, const char *list, GError **error)
{
    g_auto(GStrv) names = parse_list(list, ", ");

    for (char **name = names; *name; name++) {
        const struct profile_type *type = profile_type_find(*name, error);
        if (!type)
            return false;
        if (type->is_reading) {
            g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                        "%s is read when it is asked for; rss and retained can be always on",
                        type->name);
            return false;
        }
        always->kinds[type->kind] = true;
    }
    // An empty list fails as an unknown type does, with the choices.
    return *names || profile_type_find(list, error);
}

static bool read_types(struct always *always, char *const *lists, bool allows_calls, GError **error)
{
    for (; lists && *lists; lists++) {
        if (!add_types(always, *lists, error)) {
            g_prefix_error(error, "--always: ");
            return false;
        }
    }
    for (size_t i = 0; i < PROFILE_TYPE_COUNT && !allows_calls; i++) {
        if (!always->kinds[i] || !profile_types[i].slows_target)
            continue;
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "--always: %s costs a program some 10 us a call, and needs --allow-call-probes",
                    profile_types[i].name);
        return false;
    }
    return true;
}

static bool read_history(struct always *always, const struct always_flags *flags, GError **error)
{
    struct store_options *options = &always->store_options;

    options->grace_ns = GRACE_NS;
    always->path_was_given = flags->directory != NULL;
    if (!flags->has_no_history)
        options->path = flags->directory ? flags->directory : ALWAYS_DEFAULT_DIRECTORY;
    if (flags->directory && !*flags->directory)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "--data-dir: the name is empty; --no-history keeps none");
    else if (!parse_retention(flags->retention ? flags->retention : DEFAULT_RETENTION,
                              &options->retention_ns, error))
        g_prefix_error(error, "--retention: ");
    else if (!parse_size(flags->max_disk ? flags->max_disk : DEFAULT_MAX_DISK, &options->max_bytes,
                         error))
        g_prefix_error(error, "--max-disk: ");
    else if (options->max_bytes < MIN_DISK)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "--max-disk: '%s' is under 16KiB; write it like 500MiB", flags->max_disk);
    else
        return true;
    return false;
}

static bool read_push(struct always *always, const struct always_flags *flags, GError **error)
{
    const struct push_settings *push = &flags->push;

    if (push->url) {
        always->pusher = pusher_new(push, error);
        return always->pusher != NULL;
    }
    if (!push->token_path && !push->basic_path && !push->tenant && !push->labels &&
        !push->dropped_labels)
        return true;
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "--label and the --push- flags need --push URL");
    return false;
}

struct always *always_new(const struct always_flags *flags, bool allows_calls, GError **error)
{
    g_autoptr(always_t) always = g_new0(struct always, 1);

    always->keeps_requests = !flags->has_no_requests;
    always->reads_coverage = !flags->has_no_coverage;
    if (!read_types(always, flags->types, allows_calls, error) ||
        !read_history(always, flags, error) || !read_push(always, flags, error))
        return NULL;
    return g_steal_pointer(&always);
}

// Someone who tries `serve` beside the installed service has not asked for its directory.
bool always_open(struct always *always, GError **error)
{
    g_autoptr(GError) refusal = NULL;

    if (always->store_options.path)
        always->history.store = store_open(&always->store_options, &refusal);
    if (refusal && always->path_was_given) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED,
                    "%s; give another --data-dir, or --no-history", refusal->message);
        return false;
    }
    if (refusal)
        log_line("warning: %s, so this one keeps no history; give it a --data-dir",
                 refusal->message);
    return true;
}

static void take_window(const struct window *window, void *data)
{
    const struct always *always = data;

    if (always->history.store)
        store_add(always->history.store, window);
    if (always->pusher)
        pusher_add(always->pusher, window);
    if (always->coverage)
        coverage_watch_add_window(always->coverage, window->profiles[PROFILE_CPU]);
}

void always_start(struct always *always, struct sampler *sampler)
{
    always->kinds[PROFILE_CPU] = always->history.store || always->pusher;
    if (always->history.store)
        store_start(always->history.store);
    if (always->pusher)
        pusher_start(always->pusher, always->history.store ? always->store_options.path : NULL,
                     always->kinds);
    always->history.period_ns = sampler_period_ns(sampler);
    always->meter = memory_meter_start(sampler);
    if (always->reads_coverage) {
        const struct coverage_keeper keeper = coverage_file_keeper(always->history.store);

        always->coverage = coverage_watch_start(sampler, always->history.store ? &keeper : NULL);
    }
    always->history.windows = windows_start(
        sampler,
        &(struct windows_options){always->kinds, always->history.store ? always->meter : NULL,
                                  always->history.store && always->keeps_requests},
        take_window, always);
    if (always->pusher && always->history.store)
        pusher_start_catching_up(always->pusher, push_history_of(&always->history));
}

void always_stop(struct always *always)
{
    if (always->pusher)
        pusher_stop_catching_up(always->pusher);
    g_clear_pointer(&always->history.windows, windows_stop);
    g_clear_pointer(&always->meter, memory_meter_stop);
    g_clear_pointer(&always->coverage, coverage_watch_stop);
}

void always_free(struct always *always)
{
    pusher_free(always->pusher);
    store_close(always->history.store);
    g_free(always);
}

struct history *always_history(struct always *always)
{
    return always->history.store ? &always->history : NULL;
}

struct pusher *always_pusher(const struct always *always)
{
    return always->pusher;
}

struct memory_meter *always_meter(const struct always *always)
{
    return always->meter;
}

struct coverage_watch *always_coverage(const struct always *always)
{
    return always->coverage;
}
