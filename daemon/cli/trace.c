// rbloupe trace: events as they happen.
#include <stdlib.h>

#include "base/error.h"
#include "base/log.h"
#include "base/parse.h"
#include "cli/command.h"
#include "cli/options.h"
#include "cli/trace/tracing.h"

static const struct trace_view *find_view(const char *subject, GError **error)
{
    static const struct trace_view *const views[] = {&trace_gc_view, &trace_calls_view};

    for (size_t i = 0; subject && i < G_N_ELEMENTS(views); i++) {
        if (g_ascii_strcasecmp(subject, views[i]->type->name) == 0)
            return views[i];
    }
    if (subject)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "cannot trace '%s'; the choices are: gc, calls", subject);
    else
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "say what to trace: gc or calls");
    return NULL;
}

static int trace(const struct session_settings *scope, const struct tracing_options *options,
                 GError **error)
{
    if (!scope->pids == !scope->command) {
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_USAGE,
                            scope->pids
                                ? "give either --pid or a command, not both"
                                : "nothing to trace; give --pid PID, or a command after --");
        return EXIT_USAGE;
    }

    g_autoptr(session_t) session = session_new(scope, error);
    if (!session || !session_start(session, error) || !session_check_pids(session, error))
        return EXIT_FAILURE;

    // Told at once rather than on our way out, because the command may run for long yet.
    g_autoptr(GError) failure = NULL;
    if (!tracing_run(session, options, &failure))
        log_line("%s", failure->message);
    session_stop_sampling(session);
    if (session_command_is_running(session))
        log_line("the trace is over; waiting for the command to exit");

    const int command_status = session_wait_for_command(session);
    return failure ? EXIT_FAILURE : command_status;
}

int trace_command(char **arguments, GError **error)
{
    g_autofree char *subject = NULL;
    g_auto(GStrv) pids = NULL;
    g_autofree char *duration = NULL;
    g_auto(GStrv) patterns = NULL;
    char **command = NULL;
    const GOptionEntry flags[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &pids,
         "The process to trace, with its descendants; may be repeated", "PID"},
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &duration,
         "How long to trace, like 30, 1.5 or 2m (default: until it exits)", "TIME"},
        {"match", 'm', 0, G_OPTION_ARG_FILENAME_ARRAY, &patterns,
         "Show only methods whose name matches; may be repeated", "REGEX"},
        {0},
    };
    const struct syntax syntax = {
        .usage = "trace gc|calls [OPTION...] (--pid PID | -- CMD...)",
        .summary =
            "Prints events as they happen: gc gives each pause of the collector, then their\n"
            "statistics; calls gives each method's entry and return, which slows a launched\n"
            "command up to 40 times.",
        .flags = flags,
        .subject = &subject,
    };
    struct tracing_options options = {.duration_ns = INT64_MAX};

    if (!options_parse(&syntax, arguments, &command, error))
        return EXIT_SUCCESS;
    options.view = find_view(subject, error);
    if (!options.view)
        return EXIT_USAGE;
    if (duration && !parse_duration(duration, &options.duration_ns, error)) {
        g_prefix_error(error, "--duration: ");
        return EXIT_USAGE;
    }

    g_autoptr(trace_text_t) text = trace_text_new(patterns, error);
    if (!text)
        return EXIT_USAGE;
    options.text = text;

    const struct session_settings scope = {
        .pids = pids,
        .command = command,
        .has_no_budget = true,
        .type = options.view->type,
    };
    return trace(&scope, &options, error);
}
