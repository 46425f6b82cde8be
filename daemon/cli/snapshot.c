// rbloupe snapshot: every thread's name, state and stack, now.
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/parse.h"
#include "cli/command.h"
#include "cli/options.h"
#include "inspect/threads/print.h"
#include "process/procfs.h"
#include "ruby/process.h"

int snapshot_command(char **arguments, GError **error)
{
    g_autofree char *pid_text = NULL;
    gboolean wants_json = FALSE;
    char **command = NULL;
    const GOptionEntry flags[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME, &pid_text, "The Ruby process", "PID"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &wants_json, "Print JSON instead of text", NULL},
        {0},
    };
    const struct syntax syntax = {
        .usage = "snapshot --pid PID [--json]",
        .summary = "Prints each thread's name, state and stack, who holds the lock that it waits\n"
                   "for, and any deadlock. It needs only the right to read the process's memory.",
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

    g_auto(ruby_process_t) process = {0};
    if (!parse_pid(pid_text, &pid, error) || !procfs_check_pid(pid, error) ||
        !ruby_process_open(&process, pid, true, error))
        return EXIT_FAILURE;

    g_autoptr(snapshot_t) snapshot = snapshot_take(&process.ruby, error);
    if (!snapshot)
        return EXIT_FAILURE;

    g_autoptr(GBytes) text = wants_json ? snapshot_to_json(snapshot) : snapshot_to_text(snapshot);
    fwrite(g_bytes_get_data(text, NULL), 1, g_bytes_get_size(text), stdout);
    return EXIT_SUCCESS;
}
