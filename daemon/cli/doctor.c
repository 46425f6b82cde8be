// rbloupe doctor: what works on this host or for a process, and how to mend what does not.
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/options.h"
#include "doctor/checkup.h"
#include "process/procfs.h"

// Returns whether nothing failed.
static bool print_findings(const char *heading, const GPtrArray *findings)
{
    static const char *const marks[] = {
        [VERDICT_OK] = "ok", [VERDICT_WARNING] = "warn", [VERDICT_FAILED] = "FAIL"};
    bool passed = true;

    puts(heading);
    for (guint i = 0; i < findings->len; i++) {
        const struct finding *finding = findings->pdata[i];
        g_autofree char *text = text_printable(finding->text);

        printf("  %-5s %-14s %s\n", marks[finding->verdict], finding->topic, text);
        passed &= finding->verdict != VERDICT_FAILED;
    }
    return passed;
}

static bool examine(pid_t pid)
{
    g_autoptr(GPtrArray) host = findings_new();
    const bool can_sample = checkup_host(host);
    const bool host_passed = print_findings("Host", host);

    if (!pid)
        return host_passed;

    g_autoptr(GPtrArray) process = findings_new();
    g_autofree char *heading = g_strdup_printf("Process %d", pid);
    checkup_process(pid, can_sample, process);
    return print_findings(heading, process) && host_passed;
}

int doctor_command(char **arguments, GError **error)
{
    g_autofree char *pid_text = NULL;
    char **command = NULL;
    const GOptionEntry flags[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME, &pid_text, "Also examine this process", "PID"},
        {0},
    };
    const struct syntax syntax = {
        .usage = "doctor [--pid PID]",
        .summary = "Says what works on this host or for a process, and how to mend what does not.\n"
                   "The exit status is 1 if something fails.",
        .flags = flags,
    };
    pid_t pid = 0;

    if (!options_parse(&syntax, arguments, &command, error))
        return EXIT_SUCCESS;
    if (command) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "doctor runs no command; give it a --pid");
        return EXIT_USAGE;
    }
    if (pid_text && (!parse_pid(pid_text, &pid, error) || !procfs_check_pid(pid, error)))
        return EXIT_FAILURE;
    return examine(pid) ? EXIT_SUCCESS : EXIT_FAILURE;
}
