// rbloupe report: converts, merges, filters and compares profiles in files.
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/destination.h"
#include "cli/options.h"
#include "format/collapsed_reader.h"
#include "format/encoders.h"
#include "format/pprof_reader.h"
#include "profile/basis.h"
#include "profile/fairness.h"
#include "store/reading.h"

#define EXIT_REGRESSION 3

typedef struct report_flags {
    char **inputs;
    char **operands;
    char **bases;
    char **labels;
    char *type;
    char *column;
    char *fail_above;
    gboolean is_silent;
    struct destination_flags destination;
} report_flags_t;

static void report_flags_clear(struct report_flags *flags)
{
    g_strfreev(flags->inputs);
    g_strfreev(flags->operands);
    g_strfreev(flags->bases);
    g_strfreev(flags->labels);
    g_free(flags->type);
    g_free(flags->column);
    g_free(flags->fail_above);
    destination_flags_clear(&flags->destination);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(report_flags_t, report_flags_clear)

static bool read_flags(char **arguments, struct report_flags *flags, GError **error)
{
    struct destination_flags *destination = &flags->destination;
    const char *summary =
        "Merges pprof files or collapsed stacks, ours or others', and writes them in any format.\n"
        "With neither --format nor --file, it prints a summary. It needs no privilege.";
    g_autofree char *format_help = destination_format_help();
    gboolean is_always_on = FALSE;
    const GOptionEntry entries[] = {
        {"input", 'i', 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->inputs,
         "A profile; - is standard input; more may follow", "FILE"},
        {"base", 'b', 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->bases,
         "Show the change from this profile; may be repeated", "FILE"},
        {"per", 0, 0, G_OPTION_ARG_FILENAME, &destination->per,
         "One of request, second, run, share (the unit of a comparison)", "UNIT"},
        {"fail-above", 0, 0, G_OPTION_ARG_FILENAME, &flags->fail_above,
         "Exit with 3 if the total grew by more than this, beyond sampling noise", "PERCENT"},
        {"label", 'l', 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->labels,
         "Keep only samples with this label; repeat a key for \"or\"", "KEY=VALUE"},
        {"type", 't', 0, G_OPTION_ARG_FILENAME, &flags->type,
         "Read the files' column of this type, and fail if they have none", "TYPE"},
        {"column", 0, 0, G_OPTION_ARG_FILENAME, &flags->column,
         "Read this sample type (default: the one that pprof would show)", "NAME"},
        {"file", 'f', 0, G_OPTION_ARG_FILENAME, &destination->file,
         "Where to write (default: standard output)", "FILE"},
        {"format", 'o', 0, G_OPTION_ARG_FILENAME, &destination->format, format_help, "FORMAT"},
        DESTINATION_VIEW_FLAGS(destination),
        {"native", 0, 0, G_OPTION_ARG_NONE, &is_always_on,
         "Show native frames (always on, for the files that have them)", NULL},
        {"silent", 0, 0, G_OPTION_ARG_NONE, &flags->is_silent, "Show only warnings and errors",
         NULL},
        {0},
    };
    const struct syntax syntax = {
        .usage = "report [OPTION...] [--input] FILE...",
        .summary = summary,
        .flags = entries,
        .operands = &flags->operands,
    };
    char **command = NULL;

    if (!options_parse(&syntax, arguments, &command, error))
        return false;
    if (command)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "report runs no command; `record` does");
    else if (!flags->inputs && !flags->operands && isatty(STDIN_FILENO))
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "nothing to report; give --input FILE");
    else if (!flags->inputs && !flags->operands)
        flags->inputs = g_strsplit("-", " ", 1);
    return *error == NULL;
}

static bool read_labels(char *const *labels, struct label_filter *filter, GError **error)
{
    for (; labels && *labels; labels++) {
        g_auto(GStrv) pair = g_strsplit(*labels, "=", 2);

        if (!pair[0] || !*pair[0] || !pair[1] || !*pair[1]) {
            g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                        "--label: '%s' is not KEY=VALUE, like service=web", *labels);
            return false;
        }
        label_filter_add(filter, pair[0], pair[1]);
    }
    return true;
}

// Files of history are set aside, and summed at once as the daemon would. One after another, the
// first busy hours would fill the profile, and the rest would count under (truncated).
typedef struct stored {
    GPtrArray *parts;
    GPtrArray *names; // of each, borrowed
} stored_t;

static void stored_clear(struct stored *stored)
{
    g_ptr_array_unref(stored->parts);
    g_ptr_array_unref(stored->names);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(stored_t, stored_clear)

static bool set_aside(struct stored *stored, const char *name, GBytes *content, bool is_base,
                      GError **error)
{
    struct part *part = part_of_content(content);

    part->is_base = is_base;
    g_ptr_array_add(stored->parts, part);
    g_ptr_array_add(stored->names, (void *)name);

    const struct profile_type *type = ((const struct part *)stored->parts->pdata[0])->header.type;
    if (part->fault)
        g_propagate_error(error, g_error_copy(part->fault));
    else if (part->header.type != type)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "it measures %s, and the files before it %s", part->header.type->name,
                    type->name);
    else
        return true;
    return false;
}

static bool name_file(const char *name, GError **error)
{
    g_prefix_error(error, "cannot read %s: ", name);
    return false;
}

// Their sum goes through pprof, so that all flags mean the same for it.
static bool add_stored(const struct stored *stored, const struct pprof_reading *reading,
                       bool needs_labels, struct profile **profile, GError **error)
{
    const struct reading wanted = {.filter = reading->filter,
                                   .miss = reading->miss,
                                   .label_use =
                                       needs_labels ? LABEL_USE_REQUIRED : LABEL_USE_SHOWN};
    g_autoptr(profile_t) sum = reading_of_files(stored->parts, &wanted, error);

    if (!sum)
        return false;
    for (guint i = 0; i < stored->parts->len; i++) {
        const struct part *part = stored->parts->pdata[i];

        if (part->fault) {
            g_propagate_error(error, g_error_copy(part->fault));
            return name_file(stored->names->pdata[i], error);
        }
    }

    g_autoptr(GBytes) pprof =
        pprof_encode(sum, &(struct format_options){.audience = AUDIENCE_SCRAPER});
    g_clear_pointer(&sum, profile_free);
    return pprof_read(pprof, &(struct pprof_reading){.wanted = reading->wanted}, profile, error) ||
           name_file(stored->names->pdata[0], error);
}

static bool read_files(char *const *paths, const struct pprof_reading *reading,
                       struct stored *stored, struct profile **profile, GError **error)
{
    for (; paths && *paths; paths++) {
        const bool is_standard = g_str_equal(*paths, "-");
        const char *name = is_standard ? "standard input" : *paths;
        g_autoptr(GBytes) content = is_standard ? file_read_fd(STDIN_FILENO, PPROF_MAX_SIZE, error)
                                                : file_read(*paths, PPROF_MAX_SIZE, error);

        if (!content || !(file_reader_recognises(content)
                              ? set_aside(stored, name, content, reading->is_base, error)
                              : (collapsed_recognises(content) ? collapsed_read : pprof_read)(
                                    content, reading, profile, error)))
            return name_file(name, error);
    }
    return true;
}

static struct profile *read_all(const struct report_flags *flags, const struct label_filter *filter,
                                GError **error)
{
    g_autoptr(filter_miss_t) miss = filter_miss_new(filter);
    const struct pprof_reading input = {
        .filter = filter, .miss = miss, .wanted = {flags->type, flags->column}};
    const struct pprof_reading base = {.filter = filter, .wanted = input.wanted, .is_base = true};
    g_auto(stored_t) stored = {parts_new(), g_ptr_array_new()};
    g_autoptr(profile_t) profile = NULL;

    if (!read_files(flags->inputs, &input, &stored, &profile, error) ||
        !read_files(flags->operands, &input, &stored, &profile, error) ||
        !read_files(flags->bases, &base, &stored, &profile, error))
        return NULL;
    if (stored.parts->len &&
        !add_stored(&stored, &input, flags->destination.by_thread || flags->destination.by,
                    &profile, error))
        return NULL;

    if (flags->bases)
        profile_mark_comparison(profile);
    g_autofree char *missed = flags->labels ? filter_miss_explain(miss) : NULL;
    if (missed)
        log_line("warning: %s", missed);
    if (profile_overflow_count(profile) != 0)
        log_line("warning: there are too many stacks; some are counted under " FRAME_TRUNCATED);
    return g_steal_pointer(&profile);
}

static bool read_threshold(const char *text, double *threshold, GError **error)
{
    g_autofree char *number = g_strstrip(g_strdelimit(g_strdup(text), "%", ' '));
    char *end = NULL;

    *threshold = g_ascii_strtod(number, &end) / 100;
    if (*number && !*end && !number[strspn(number, "+.0123456789")])
        return true;
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                "--fail-above: '%s' is not a percentage; write it like 10%% or 2.5%%", text);
    return false;
}

// Takes the profile.
static struct profile *show(struct profile *profile, const struct view *view, bool is_for_people,
                            GError **error)
{
    if (!view_may_change(view, profile_header(profile)->type, profile_is_comparison(profile),
                         is_for_people))
        return profile;

    struct profile *shown = view_apply(view, profile, is_for_people, error);
    profile_free(profile);
    return shown;
}

// It goes by what a summary would say, whatever the format.
static int judge(const struct profile *profile, const struct view *view, double threshold,
                 GError **error)
{
    if (!profile_is_comparison(profile)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "--fail-above needs a --base to compare with");
        return EXIT_USAGE;
    }

    g_autoptr(profile_t) shown = view_apply(view, profile, true, error);
    if (!shown)
        return EXIT_FAILURE;

    const struct growth growth = fairness_growth(shown);
    if (growth.change - growth.margin <= threshold)
        return EXIT_SUCCESS;
    log_line("it grew by more than %g%%. %s", 100 * threshold, profile_terms(shown)->verdict);
    return EXIT_REGRESSION;
}

static bool write_report(struct profile *profile, const struct format *format,
                         const struct view *view, struct output *output, GError **error)
{
    if (format->on_decreases && profile_has_decreases(profile))
        profile_add_comment(profile, "negative amounts %s", format->on_decreases);

    g_autoptr(GPtrArray) comments = basis_and_comments(profile);
    for (guint i = 0; !format->holds_comments && i < comments->len; i++)
        log_line("%s", (const char *)comments->pdata[i]);

    const struct output_content content = {
        .format = format, .profile = profile, .options.view = *view};
    if (output_write(output, &content, error))
        return true;
    if (!output_was_abandoned(output))
        return false;
    g_clear_error(error);
    return true;
}

int report_command(char **arguments, GError **error)
{
    g_auto(report_flags_t) flags = {0};
    g_autoptr(label_filter_t) filter = label_filter_new();
    const struct format *format = NULL;
    struct view view;
    double threshold = 0;

    if (!read_flags(arguments, &flags, error))
        return EXIT_SUCCESS;
    if (!read_labels(flags.labels, filter, error) ||
        !destination_format(&flags.destination, format_find("summary", NULL), &format, error) ||
        !destination_view(&flags.destination, format, &view, error) ||
        (flags.fail_above && !read_threshold(flags.fail_above, &threshold, error)))
        return EXIT_USAGE;

    const char *path = flags.destination.file ? flags.destination.file : "-";
    g_autoptr(output_t) output = output_open(path, format->is_binary, error);
    g_autoptr(profile_t) profile = output ? read_all(&flags, filter, error) : NULL;
    if (!profile)
        return EXIT_FAILURE;

    const int status = flags.fail_above ? judge(profile, &view, threshold, error) : EXIT_SUCCESS;
    if (*error)
        return status;
    profile = show(profile, &view, format->is_for_people, error);
    if (!profile || !write_report(profile, format, &view, output, error))
        return EXIT_FAILURE;
    if (!flags.is_silent && !g_str_equal(path, "-"))
        log_line("wrote %s to %s", format->name, output_name(output));
    return status;
}
