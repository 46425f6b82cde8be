// rbloupe coverage: which methods of a process have run, or of several hosts together.
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/parse.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/options.h"
#include "cli/output.h"
#include "format/coverage_json.h"
#include "format/coverage_report.h"
#include "inspect/coverage/reading.h"
#include "process/procfs.h"
#include "ruby/process.h"

#define MAX_FILE_SIZE (256U << 20)

typedef struct coverage_flags {
    char **pids;
    char **files;
    gboolean wants_json;
    gboolean wants_lcov;
    gboolean wants_gems;
} coverage_flags_t;

static void coverage_flags_clear(struct coverage_flags *flags)
{
    g_strfreev(flags->pids);
    g_strfreev(flags->files);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(coverage_flags_t, coverage_flags_clear)

static bool read_flags(char **arguments, struct coverage_flags *flags, GError **error)
{
    const GOptionEntry entries[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->pids,
         "The Ruby process, with its descendants; may be repeated", "PID"},
        {"gems", 0, 0, G_OPTION_ARG_NONE, &flags->wants_gems,
         "Read its gems' methods too, and not only the app's", NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &flags->wants_json, "Print JSON instead of text", NULL},
        {"lcov", 0, 0, G_OPTION_ARG_NONE, &flags->wants_lcov, "Print LCOV, for genhtml and editors",
         NULL},
        {0},
    };
    const struct syntax syntax = {
        .usage = "coverage [OPTION...] (--pid PID | FILE...)",
        .summary =
            "Shows which methods have run since a process began, and those with no sign of a\n"
            "call. It needs only the right to read the process's memory. Files are the JSON of\n"
            "this command or of /coverage, which it merges; - is standard input.",
        .flags = entries,
        .operands = &flags->files,
    };
    char **command = NULL;

    if (!options_parse(&syntax, arguments, &command, error))
        return false;
    if (command || (!flags->pids && !flags->files))
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "coverage needs a running process or files: give --pid PID, or JSON to merge");
    else if (flags->wants_json && flags->wants_lcov)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "give either --json or --lcov, not both");
    return *error == NULL;
}

static bool add_process(struct coverage *all, pid_t pid, const struct coverage_options *options,
                        GError **error)
{
    g_auto(ruby_process_t) process = {0};
    const bool is_open = ruby_process_open(&process, pid, true, error);
    g_autoptr(coverage_t) own = is_open ? coverage_read(&process.ruby, options, error) : NULL;

    if (own)
        coverage_join(all, own, KIN_MAYBE);
    return own != NULL;
}

static bool is_no_ruby(const GError *error)
{
    return error->code == ERROR_NOT_RUBY || error->code == ERROR_NO_PROCESS;
}

// A worker that cannot be read would have its methods seem never to have run.
static bool add_family(struct coverage *all, pid_t root, const struct coverage_options *options,
                       GError **error)
{
    g_autoptr(GArray) pids = procfs_list_family(root);
    g_autoptr(GError) first = NULL;
    bool has_any = false;

    for (guint i = 0; i < pids->len; i++) {
        g_autoptr(GError) cause = NULL;

        if (add_process(all, g_array_index(pids, pid_t, i), options, &cause)) {
            has_any = true;
        } else if (!is_no_ruby(cause)) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return false;
        } else if (!first) {
            first = g_steal_pointer(&cause);
        }
    }
    if (!has_any)
        g_propagate_error(error, g_steal_pointer(&first));
    return has_any;
}

static bool add_file(struct coverage *all, const char *path, GError **error)
{
    const bool is_standard = g_str_equal(path, "-");
    g_autoptr(GBytes) content = is_standard ? file_read_fd(STDIN_FILENO, MAX_FILE_SIZE, error)
                                            : file_read(path, MAX_FILE_SIZE, error);
    g_autoptr(GBytes) text = content ? text_decode_file(content, error) : NULL;
    g_autoptr(coverage_t) own = text ? coverage_json_read(text, UINT32_MAX, NULL, error) : NULL;
    const char *name = is_standard ? "standard input" : path;

    if (!own) {
        g_prefix_error(error, "cannot read %s: ", name);
        return false;
    }
    coverage_join(all, own, KIN_SAME_APP);
    // They tell of processes and services that it lacks.
    for (guint i = 0; i < own->notes->len; i++)
        coverage_add_note(all, "%s: %s", name, (const char *)own->notes->pdata[i]);
    return true;
}

static bool gather(const struct coverage_flags *flags, struct coverage *all, GError **error)
{
    const struct coverage_options options = {INT64_MAX, UINT32_MAX, flags->wants_gems};

    for (char **text = flags->pids; text && *text; text++) {
        pid_t pid = 0;

        if (!parse_pid(*text, &pid, error) || !procfs_check_pid(pid, error) ||
            !add_family(all, pid, &options, error))
            return false;
    }
    for (char **path = flags->files; path && *path; path++) {
        if (!add_file(all, *path, error))
            return false;
    }
    if (flags->pids && !flags->files)
        coverage_add_note(all, "only processes that still run are read; the daemon keeps what "
                               "others ran too");
    return true;
}

static void write_json(const void *coverage, struct sink *sink)
{
    coverage_json_write(coverage, NULL, sink);
}

static void write_lcov(const void *coverage, struct sink *sink)
{
    coverage_report_lcov(coverage, sink);
}

static void write_text(const void *coverage, struct sink *sink)
{
    coverage_report_text(coverage, sink);
}

int coverage_command(char **arguments, GError **error)
{
    g_auto(coverage_flags_t) flags = {0};
    g_autoptr(coverage_t) all = coverage_new(UINT32_MAX);

    if (!read_flags(arguments, &flags, error))
        return EXIT_SUCCESS;

    g_autoptr(output_t) output = output_open("-", false, error);
    if (!output || !gather(&flags, all, error))
        return EXIT_FAILURE;
    if (!output_write_with(output,
                           flags.wants_json   ? write_json
                           : flags.wants_lcov ? write_lcov
                                              : write_text,
                           all, error) &&
        output_was_abandoned(output))
        g_clear_error(error);
    return EXIT_SUCCESS;
}
