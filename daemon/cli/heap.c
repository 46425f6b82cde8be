// rbloupe heap: what fills one process's heap, and who holds it.
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/parse.h"
#include "cli/command.h"
#include "cli/destination.h"
#include "cli/options.h"
#include "cli/session/signals.h"
#include "inspect/heap/dump.h"
#include "inspect/heap/report.h"
#include "process/procfs.h"
#include "ruby/process.h"

#define WAIT_STEP_MS 250

// As typed.
typedef struct heap_flags {
    char *pid;
    char *duration;
    struct destination_flags destination;
    gboolean is_census;
    char **command; // borrowed
} heap_flags_t;

struct heap_settings {
    pid_t pid;
    int64_t duration_ns;
    struct heap_options options;
    bool wants_dump;
    const struct format *format; // NULL for that and for the text report
};

struct report_content {
    const struct heap_reading *reading;
    const char *title;
};

static void heap_flags_clear(struct heap_flags *flags)
{
    g_free(flags->pid);
    g_free(flags->duration);
    destination_flags_clear(&flags->destination);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(heap_flags_t, heap_flags_clear)

static bool read_flags(char **arguments, struct heap_flags *flags, GError **error)
{
    g_autofree char *formats = format_list_names();
    g_autofree char *format_help = g_strdup_printf(
        "One of text, dump, %s (default: text, or by the file's extension)", formats);
    const GOptionEntry entries[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME, &flags->pid, "The Ruby process", "PID"},
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &flags->duration,
         "Show what grows in this time, like 30 or 5m", "TIME"},
        {"file", 'f', 0, G_OPTION_ARG_FILENAME, &flags->destination.file,
         "Where to write (default: standard output)", "FILE"},
        {"format", 'o', 0, G_OPTION_ARG_FILENAME, &flags->destination.format, format_help,
         "FORMAT"},
        {"census", 0, 0, G_OPTION_ARG_NONE, &flags->is_census,
         "Count by class only, which is quicker and takes little memory", NULL},
        {0},
    };
    const struct syntax syntax = {
        .usage = "heap --pid PID [OPTION...]",
        .summary =
            "Shows a process's live objects by holder and by class, and accounts for all its\n"
            "memory. It needs only the right to read that memory, and never stops the process.",
        .flags = entries,
    };

    return options_parse(&syntax, arguments, &flags->command, error);
}

static bool is_named(const char *format, const char *name)
{
    return format && g_ascii_strcasecmp(format, name) == 0;
}

static bool has_extension(const struct destination_flags *flags, const char *extension)
{
    g_autofree char *file = flags->file && !flags->format ? g_ascii_strdown(flags->file, -1) : NULL;

    return file && g_str_has_suffix(file, extension);
}

static bool choose_format(const struct destination_flags *flags, struct heap_settings *settings,
                          GError **error)
{
    if (is_named(flags->file, "dump") && !is_named(flags->format, "dump")) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "-f is the file and -o the format, and 'dump' is a format: write `-o dump`, or "
                    "`-f ./dump` for a file of that name");
        return false;
    }
    settings->wants_dump = is_named(flags->format, "dump") || has_extension(flags, ".dump") ||
                           has_extension(flags, ".jsonl");
    if (settings->wants_dump || is_named(flags->format, "text") || has_extension(flags, ".txt") ||
        (!flags->format && g_strcmp0(flags->file, "-") == 0))
        return true;
    if (destination_format(flags, NULL, &settings->format, error))
        return true;
    if (flags->format && !format_find(flags->format, NULL)) {
        g_autofree char *message = g_steal_pointer(&(*error)->message);

        (*error)->message = g_strconcat(message, ", text, dump", NULL);
    }
    return false;
}

static bool read_settings(const struct heap_flags *flags, struct heap_settings *settings,
                          GError **error)
{
    if (flags->command || !flags->pid) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "heap needs a running process: give --pid PID, or use `record -t heap -- CMD`");
        return false;
    }
    if (flags->duration && !parse_duration(flags->duration, &settings->duration_ns, error)) {
        g_prefix_error(error, "--duration: ");
        return false;
    }
    if (!parse_pid(flags->pid, &settings->pid, error) ||
        !choose_format(&flags->destination, settings, error))
        return false;
    if (settings->wants_dump && (flags->duration || flags->is_census)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "a dump is of every object at one moment, so it takes no %s",
                    flags->duration ? "--duration" : "--census");
        return false;
    }
    settings->options = (struct heap_options){INT64_MAX, HEAP_DEFAULT_PATHS, flags->is_census};
    return true;
}

// Ctrl-C ends the wait early, and so does the process's exit.
static bool wait_for(const struct ruby *ruby, int64_t until_ns, GError **error)
{
    struct pollfd signals = {.fd = signals_watch(false, error), .events = POLLIN};

    if (signals.fd < 0)
        return false;
    for (int64_t left_ns; (left_ns = until_ns - clock_now_ns()) > 0 && ruby_vm_is_running(ruby);) {
        if (isatty(STDERR_FILENO))
            log_progress("%.0f s until the second reading; Ctrl-C takes it now",
                         (double)left_ns / NS_PER_SECOND);
        if (poll(&signals, 1, (int)MIN(left_ns / NS_PER_MS + 1, WAIT_STEP_MS)) > 0)
            break;
    }
    log_progress_clear();
    close(signals.fd);
    if (ruby_vm_is_running(ruby))
        return true;
    g_set_error(error, RBLOUPE_ERROR, ERROR_NO_PROCESS,
                "pid %d exited before the second reading of its heap", ruby->memory.pid);
    return false;
}

static bool take_reading(const struct ruby *ruby, const struct heap_settings *settings,
                         struct heap_reading *reading, GError **error)
{
    const int64_t until_ns = clock_now_ns() + settings->duration_ns;
    g_auto(heap_reading_t) before = {0};
    g_auto(heap_reading_t) after = {0};

    if (!settings->duration_ns)
        return heap_reading_take(ruby, &settings->options, reading, error);
    if (!heap_reading_take(ruby, &settings->options, &before, error) ||
        !wait_for(ruby, until_ns, error) ||
        !heap_reading_take(ruby, &settings->options, &after, error))
        return false;
    *reading = heap_reading_growth(&before, &after);
    return true;
}

static void write_report(const void *data, struct sink *sink)
{
    const struct report_content *content = data;

    heap_report_write(content->reading, content->title, sink);
}

static void write_dump(const void *dump, struct sink *sink)
{
    heap_dump_write(dump, sink);
}

static bool save_profile(const struct heap_reading *reading, const struct heap_settings *settings,
                         const char *version, struct output *output, GError **error)
{
    g_autofree char *pid = g_strdup_printf("%d", settings->pid);
    g_autofree char *accounts = heap_report_accounts(reading);
    g_autoptr(const_labels) labels =
        labels_get((struct label[]){{"pid", pid}, {"ruby", version}}, 2);
    g_autoptr(profile_t) profile = profile_new(profile_header(reading->profile));
    const GPtrArray *comments = profile_comments(profile);

    profile_add_comment(profile, "pid %s: %s", pid, accounts);
    heap_reading_add_to(reading, labels, NULL, profile);
    for (guint i = 0; i < comments->len && !settings->format->holds_comments; i++)
        log_line("%s", (const char *)comments->pdata[i]);
    return output_write(
        output, &(struct output_content){.format = settings->format, .profile = profile}, error);
}

static bool read_into(const struct ruby *ruby, const struct heap_settings *settings,
                      struct output *output, GError **error)
{
    g_autofree char *version = ruby_version_text(&ruby->vm->version);
    g_autofree char *title = g_strdup_printf("Heap of pid %d (Ruby %s)", settings->pid, version);
    g_auto(heap_reading_t) reading = {0};

    if (settings->wants_dump) {
        g_autoptr(heap_dump_t) dump = heap_dump_take(ruby, error);

        return dump && output_write_with(output, write_dump, dump, error);
    }
    if (!take_reading(ruby, settings, &reading, error))
        return false;
    return settings->format ? save_profile(&reading, settings, version, output, error)
                            : output_write_with(output, write_report,
                                                &(struct report_content){&reading, title}, error);
}

int heap_command(char **arguments, GError **error)
{
    g_auto(heap_flags_t) flags = {0};
    struct heap_settings settings = {0};

    if (!read_flags(arguments, &flags, error))
        return EXIT_SUCCESS;
    if (!read_settings(&flags, &settings, error))
        return EXIT_USAGE;

    g_auto(ruby_process_t) process = {0};
    g_autoptr(output_t) output = output_open(flags.destination.file ? flags.destination.file : "-",
                                             settings.format && settings.format->is_binary, error);
    if (!output || !procfs_check_pid(settings.pid, error) ||
        !ruby_process_open(&process, settings.pid, true, error))
        return EXIT_FAILURE;
    if (read_into(&process.ruby, &settings, output, error))
        return EXIT_SUCCESS;
    if (!output_was_abandoned(output))
        return EXIT_FAILURE;
    g_clear_error(error);
    return EXIT_SUCCESS;
}
