// rbloupe snapshot: every thread's name, state and stack, now.
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/parse.h"
#include "cli/command.h"
#include "cli/options.h"
#include "inspect/threads/print.h"
#include "inspect/threads/with_workers.h"
#include "process/procfs.h"
#include "ruby/process.h"

struct choices {
    gboolean wants_json;
    gboolean wants_locals;
};

static GBytes *take(pid_t pid, bool is_worker, void *data, GError **error)
{
    const struct choices *choices = data;
    g_auto(ruby_process_t) process = {0};

    if (!ruby_process_open(&process, pid, true, error)) {
        if (is_worker && !process.image) // a child that is not known to be Ruby
            g_clear_error(error);
        return NULL;
    }

    g_autoptr(snapshot_t) snapshot = snapshot_take(
        &process.ruby, &(struct snapshot_options){.wants_values = choices->wants_locals}, error);
    if (!snapshot)
        return NULL;
    return choices->wants_json ? snapshot_to_json(snapshot) : snapshot_to_text(snapshot);
}

int snapshot_command(char **arguments, GError **error)
{
    g_autofree char *pid_text = NULL;
    struct choices choices = {0};
    char **command = NULL;
    const GOptionEntry flags[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME, &pid_text, "The Ruby process", "PID"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &choices.wants_json, "Print JSON instead of text", NULL},
        {"locals", 0, 0, G_OPTION_ARG_NONE, &choices.wants_locals,
         "Add each waiting frame's arguments, locals and self, which may hold secrets", NULL},
        {0},
    };
    const struct syntax syntax = {
        .usage = "snapshot --pid PID [--json] [--locals]",
        .summary =
            "Prints each thread's state and stack, its request or job, the peer or lock that\n"
            "it waits for, and any deadlock; then the same of the process's workers.\n"
            "It needs only the right to read their memory.",
        .flags = flags,
    };
    pid_t pid = 0;

    if (!options_parse(&syntax, arguments, &command, error))
        return EXIT_SUCCESS;
    if (command || !pid_text) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "snapshot needs a running process: give --pid PID");
        return EXIT_USAGE;
    }

    if (!parse_pid(pid_text, &pid, error) || !procfs_check_pid(pid, error))
        return EXIT_FAILURE;

    g_autoptr(GArray) pids = procfs_list();
    g_autoptr(GBytes) text = snapshot_with_workers(
        &(struct snapshot_taker){take, &choices, choices.wants_json, pids}, pid, error);
    if (!text)
        return EXIT_FAILURE;
    fwrite(g_bytes_get_data(text, NULL), 1, g_bytes_get_size(text), stdout);
    return EXIT_SUCCESS;
}
