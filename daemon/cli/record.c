// rbloupe record: one profile into a file.
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/parse.h"
#include "cli/command.h"
#include "cli/destination.h"
#include "cli/options.h"
#include "cli/record_heap.h"
#include "collect/capture.h"
#include "profile/basis.h"

// As typed.
typedef struct record_flags {
    char **pids;
    char *duration;
    char *rate;
    char *max_overhead;
    struct destination_flags destination;
    char *type;
    char *column;
    gboolean wants_native;
    gboolean is_silent;
    char **command; // borrowed
} record_flags_t;

#define MAX_FILES 2

struct record_file {
    const struct format *format; // NULL after the last
    struct output *output;
};

typedef struct record_settings {
    struct recording_options recording;
    struct format_options format_options;
    struct record_file files[MAX_FILES];
    bool by_count;
    bool file_was_named;
} record_settings_t;

static void record_settings_clear(struct record_settings *settings)
{
    for (size_t i = 0; i < MAX_FILES; i++)
        output_free(settings->files[i].output);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(record_settings_t, record_settings_clear)

static void record_flags_clear(struct record_flags *flags)
{
    g_strfreev(flags->pids);
    g_free(flags->duration);
    g_free(flags->rate);
    g_free(flags->max_overhead);
    destination_flags_clear(&flags->destination);
    g_free(flags->type);
    g_free(flags->column);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(record_flags_t, record_flags_clear)

static bool read_flags(char **arguments, struct record_flags *flags, GError **error)
{
    const char *summary =
        "Writes one profile of a running process, or of a command that it starts, and of\n"
        "their descendants. Ctrl-C writes what it has so far. With neither --format nor\n"
        "--file, it writes a flame graph and a pprof file.";
    g_autofree char *format_help = destination_format_help();
    g_autofree char *types = profile_type_list_names();
    g_autofree char *type_help = g_strdup_printf("One of %s (default cpu)", types);
    gboolean is_always_on = FALSE;
    const GOptionEntry entries[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->pids,
         "The process to profile, with its descendants; may be repeated", "PID"},
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &flags->duration,
         "How long to record, like 30, 1.5 or 2m (default: until it exits)", "TIME"},
        {"rate", 'r', 0, G_OPTION_ARG_FILENAME, &flags->rate, SESSION_RATE_HELP, "HZ"},
        {"file", 'f', 0, G_OPTION_ARG_FILENAME, &flags->destination.file,
         "Where to write; - is standard output (default: a new file here)", "FILE"},
        {"format", 'o', 0, G_OPTION_ARG_FILENAME, &flags->destination.format, format_help,
         "FORMAT"},
        DESTINATION_VIEW_FLAGS(&flags->destination),
        {"type", 't', 0, G_OPTION_ARG_FILENAME, &flags->type, type_help, "TYPE"},
        {"column", 0, 0, G_OPTION_ARG_FILENAME, &flags->column,
         "Which of the type's values to show, like pauses for gc (default: the last)", "NAME"},
        {"native", 0, 0, G_OPTION_ARG_NONE, &flags->wants_native, SESSION_NATIVE_HELP, NULL},
        {"max-overhead", 0, 0, G_OPTION_ARG_FILENAME, &flags->max_overhead, SESSION_OVERHEAD_HELP,
         "PERCENT"},
        {"silent", 0, 0, G_OPTION_ARG_NONE, &flags->is_silent,
         "Show no progress and no summary, only warnings and errors", NULL},
        {"subprocesses", 's', 0, G_OPTION_ARG_NONE, &is_always_on,
         "Follow child processes (always on; accepted as in rbspy)", NULL},
        {"on-cpu", 'c', 0, G_OPTION_ARG_NONE, &is_always_on,
         "Changes nothing: cpu is the default type (accepted as in rbspy)", NULL},
        {"nonblocking", 'n', 0, G_OPTION_ARG_NONE, &is_always_on,
         "Never pause the process (always on; accepted as in rbspy)", NULL},
        {0},
    };
    const struct syntax syntax = {
        .usage = "record [OPTION...] (--pid PID | -- CMD...)",
        .summary = summary,
        .flags = entries,
    };

    return options_parse(&syntax, arguments, &flags->command, error);
}

static const char *find_misuse(const struct record_flags *flags)
{
    if (!flags->pids && !flags->command)
        return "nothing to record; give --pid PID, or a command after --";
    if (flags->pids && flags->command)
        return "give either --pid or a command, not both";
    return NULL;
}

static bool choose_formats(const struct destination_flags *flags, struct record_settings *settings,
                           GError **error)
{
    struct record_file *files = settings->files;

    if (!destination_format(flags, NULL, &files[0].format, error))
        return false;
    if (!files[0].format) {
        files[0].format = format_default();
        files[1].format = format_find("flamegraph", NULL);
    }
    settings->recording.keeps_timeline = files[0].format->uses_timeline;
    return destination_view(flags, files[0].format, &settings->format_options.view, error);
}

static bool read_settings(const struct record_flags *flags, struct record_settings *settings,
                          GError **error)
{
    struct recording_options *recording = &settings->recording;
    const char *misuse = find_misuse(flags);

    if (misuse) {
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_USAGE, misuse);
        return false;
    }
    settings->file_was_named = flags->destination.file != NULL;
    recording->is_silent = flags->is_silent;
    recording->duration_ns = CAPTURE_UNLIMITED;
    if (flags->duration && !parse_duration(flags->duration, &recording->duration_ns, error)) {
        g_prefix_error(error, "--duration: ");
        return false;
    }
    recording->type =
        flags->type ? profile_type_find(flags->type, error) : &profile_types[PROFILE_CPU];
    recording->wants_native = flags->wants_native;
    return recording->type &&
           (!flags->wants_native || capture_check_native(recording->type, error)) &&
           (!flags->column ||
            profile_type_find_column(recording->type, flags->column, &settings->by_count, error)) &&
           choose_formats(&flags->destination, settings, error);
}

// Our pid keeps apart two recordings that start in the same second.
static bool open_files(const char *named, struct record_settings *settings, GError **error)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *timestamp = g_date_time_format(now, "%Y%m%d-%H%M%S");

    for (size_t i = 0; i < MAX_FILES && settings->files[i].format; i++) {
        struct record_file *file = &settings->files[i];
        g_autofree char *path =
            g_strdup_printf("rbloupe-%s-%d%s", timestamp, getpid(), file->format->extensions[0]);

        file->output = output_open(named ? named : path, file->format->is_binary, error);
        if (!file->output)
            return false;
    }
    return true;
}

static bool write_file(const struct profile *profile, const struct record_file *file,
                       const struct record_settings *settings, GError **error)
{
    const struct view *view = &settings->format_options.view;
    const bool is_for_people = file->format->is_for_people;
    const bool is_changed = view_may_change(view, settings->recording.type, false, is_for_people);
    g_autoptr(profile_t) shown =
        is_changed ? view_apply(view, profile, is_for_people, error) : NULL;

    return (shown || !is_changed) &&
           output_write(file->output,
                        &(struct output_content){file->format, shown ? shown : profile,
                                                 settings->by_count, settings->format_options},
                        error);
}

static bool save(const struct profile *profile, const struct record_settings *settings,
                 GError **error)
{
    g_autoptr(GPtrArray) comments = basis_and_comments(profile);
    g_autofree char *quantity = profile_type_quantity(
        profile_header(profile)->type, profile_total_count(profile), profile_total_weight(profile));
    g_autoptr(GString) names = g_string_new(NULL);

    for (guint i = 0; i < comments->len; i++)
        log_line("%s", (const char *)comments->pdata[i]);
    for (size_t i = 0; i < MAX_FILES && settings->files[i].format; i++) {
        const struct record_file *file = &settings->files[i];

        if (!write_file(profile, file, settings, error))
            return false;
        g_string_append_printf(names, "%s%s", i > 0 ? " and " : "", output_name(file->output));
    }
    if (settings->recording.is_silent && settings->file_was_named)
        return true;
    if (profile_header(profile)->duration_ns)
        log_line("wrote %s over %.1f s to %s", quantity,
                 (double)profile_header(profile)->duration_ns / NS_PER_SECOND, names->str);
    else
        log_line("wrote %s to %s", quantity, names->str);
    return true;
}

static int record(struct session *session, const struct record_settings *settings, GError **error)
{
    if (!session_start(session, error) || !session_check_pids(session, error))
        return EXIT_FAILURE;

    g_autoptr(GError) failure = NULL;
    g_autoptr(profile_t) profile = (settings->recording.type->is_reading
                                        ? record_heap
                                        : recording_run)(session, &settings->recording, &failure);

    // Told at once rather than on our way out, because the command may run for long yet.
    if (!profile || !save(profile, settings, &failure))
        log_line("%s", failure->message);
    g_clear_pointer(&profile, profile_free);
    session_stop_sampling(session);

    if (session_command_is_running(session) && !settings->recording.is_silent)
        log_line("the recording is over; waiting for the command to exit");

    const int command_status = session_wait_for_command(session);
    return failure ? EXIT_FAILURE : command_status;
}

int record_command(char **arguments, GError **error)
{
    g_auto(record_flags_t) flags = {0};
    g_auto(record_settings_t) settings = {0};

    if (!read_flags(arguments, &flags, error))
        return EXIT_SUCCESS;
    if (!read_settings(&flags, &settings, error))
        return EXIT_USAGE;

    const struct session_settings scope = {
        .pids = flags.pids,
        .rate = flags.rate,
        .max_overhead = flags.max_overhead,
        .command = flags.command,
        .type = settings.recording.type,
    };
    g_autoptr(session_t) session = session_new(&scope, error);
    if (!session)
        return EXIT_USAGE;

    if (!open_files(flags.destination.file, &settings, error))
        return EXIT_FAILURE;
    return record(session, &settings, error);
}
