#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/session/signals.h"

// By default glibc gives each connection's thread a heap of its own, and never returns them.
#define MALLOC_ARENAS 2

static const struct command {
    const char *name;
    const char *summary;
    int (*run)(char **arguments, GError **error);
} commands[] = {
    {"serve", "Sample Ruby processes and serve their profiles over HTTP", serve_command},
    {"record", "Write one profile of a process or a command to a file", record_command},
    {"report", "Convert, merge, filter or compare pprof files", report_command},
    {"top", "Show a live table of the hottest methods", top_command},
    {"snapshot", "Print every thread's name, state and stack, now", snapshot_command},
    {"heap", "Show what fills a process's heap, and who holds it", heap_command},
    {"coverage", "Show which methods have run, and those with no sign of a call", coverage_command},
    {"trace", "Print the collector's pauses, or method calls, as they happen", trace_command},
    {"doctor", "Say what works on this host or for a process", doctor_command},
};

static void print_usage(FILE *stream)
{
    fputs("Usage: rbloupe COMMAND [OPTION...]\n\n"
          "An eBPF profiler for CRuby. Sampling needs root, and no change to the program.\n\n"
          "Commands:\n",
          stream);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(stream, "  %-10s%s\n", commands[i].name, commands[i].summary);
    fputs("\nOptions:\n"
          "  -h, --help     Show this help; `rbloupe COMMAND --help` shows a command's\n"
          "  -V, --version  Show the version\n",
          stream);
}

static int run_command(char **arguments)
{
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (!g_str_equal(arguments[0], commands[i].name))
            continue;

        g_autoptr(GError) error = NULL;
        const int status = commands[i].run(arguments, &error);
        if (!error)
            return status;
        log_line("%s", error->message);
        return g_error_matches(error, RBLOUPE_ERROR, ERROR_USAGE) ? EXIT_USAGE : EXIT_FAILURE;
    }
    log_line("unknown %s '%s'; `rbloupe --help` lists the commands",
             arguments[0][0] == '-' ? "option" : "command", arguments[0]);
    return EXIT_USAGE;
}

static int run(char **arguments)
{
    const char *first = arguments[0];

    if (!first) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (g_str_equal(first, "help") && arguments[1])
        return run_command((char *[]){arguments[1], "--help", NULL});
    if (g_str_equal(first, "help") || g_str_equal(first, "--help") || g_str_equal(first, "-h")) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (g_str_equal(first, "--version") || g_str_equal(first, "-V")) {
        puts("rbloupe " RBLOUPE_VERSION);
        return EXIT_SUCCESS;
    }
    return run_command(arguments);
}

// Were a standard stream closed, a socket or a file would take its number and get our messages.
// The stand-in is read-only, so that a write to it still fails.
static bool reserve_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd)
            return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 1 || !reserve_standard_streams())
        return EXIT_FAILURE;
    mallopt(M_ARENA_MAX, MALLOC_ARENAS);
    clock_init();
    signals_init();

    const int status = run(argv + 1);
    if (fflush(stdout) != 0 && errno != EPIPE) { // as with `| head`
        log_line("cannot write to standard output: %s", g_strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
