// rbloupe serve: the daemon.
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "base/memory_budget.h"
#include "base/parse.h"
#include "cli/always.h"
#include "cli/command.h"
#include "cli/options.h"
#include "cli/session/notifier.h"
#include "cli/session/session.h"
#include "http/listener.h"
#include "http/server.h"

#define DEFAULT_ADDRESS "127.0.0.1:9090"
#define STOP_LIMIT_US   (4 * G_TIME_SPAN_SECOND)

// As typed.
typedef struct serve_flags {
    char *address_text;
    char **pids;
    char *rate;
    char *max_overhead;
    char *max_memory;
    char *slow;
    gboolean allows_calls;
    struct always_flags kept;
    struct access_settings settings;
    char **command; // borrowed
} serve_flags_t;

static void serve_flags_clear(struct serve_flags *flags)
{
    g_free(flags->address_text);
    g_strfreev(flags->pids);
    g_free(flags->rate);
    g_free(flags->max_overhead);
    g_free(flags->max_memory);
    g_free(flags->slow);
    always_flags_clear(&flags->kept);
    access_settings_clear(&flags->settings);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(serve_flags_t, serve_flags_clear)

static bool set_memory_limit(const char *text, GError **error)
{
    int64_t bytes = MEMORY_BUDGET_DEFAULT;

    if (text && !parse_size(text, &bytes, error)) {
        g_prefix_error(error, "--max-memory: ");
        return false;
    }
    if (bytes < MEMORY_BUDGET_MINIMUM) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "--max-memory: '%s' is under %" PRId64
                    "MiB, which would leave no room for profiles",
                    text, MEMORY_BUDGET_MINIMUM >> 20);
        return false;
    }
    memory_budget_set(bytes);
    return true;
}

// Only a warning: the processes may yet start a Ruby.
static void warn_of_no_ruby(const struct session *session)
{
    g_autoptr(GError) warning = NULL;

    if (!session_check_pids(session, &warning))
        log_line("warning: %s", warning->message);
}

// A command decides for itself what a signal means, and we end when it does.
static bool is_over(const struct session *session)
{
    return session_has_command(session) ? !session_command_is_running(session)
                                        : session_was_asked_to_stop(session);
}

// The kernel takes probes out as we exit, and history survives a crash, so little is lost by this.
static void *exit_in_time(void *status)
{
    g_usleep(STOP_LIMIT_US);
    log_line("warning: stopping takes too long; the last seconds may not have been kept");
    _exit(GPOINTER_TO_INT(status));
}

static int serve_requests(struct session *session, int listener, const struct access *access,
                          const struct http_sources *sources, struct notifier *notifier,
                          GError **error)
{
    g_autoptr(http_server_t) server = http_server_start(listener, access, sources, error);

    if (!server)
        return EXIT_FAILURE;

    g_autofree char *url = listener_url(listener, access_tls(access) ? "https" : "http");
    warn_of_no_ruby(session);
    log_line("listening on %s", url);
    if (!session_release_command(session, error))
        return EXIT_FAILURE;

    notifier_send(notifier, "READY=1");
    while (!is_over(session))
        session_wait(session, notifier_feed_watchdog(notifier, session_sampler(session)));

    const int status = session_wait_for_command(session);
    g_thread_unref(g_thread_new("stop", exit_in_time, GINT_TO_POINTER(status)));
    notifier_send(notifier, "STOPPING=1");
    return status;
}

static int serve(struct session *session, int listener, const struct access *access,
                 struct always *always, bool allows_calls, GError **error)
{
    g_autoptr(notifier_t) notifier = notifier_new();

    if (!session_start(session, error) || !always_open(always, error))
        return EXIT_FAILURE;
    always_start(always, session_sampler(session));

    const struct http_sources sources = {
        session_sampler(session), always_history(always), always_pusher(always),
        always_meter(always),     allows_calls,           always_coverage(always)};
    const int status = serve_requests(session, listener, access, &sources, notifier, error);
    always_stop(always);
    return status;
}

static bool read_flags(char **arguments, struct serve_flags *flags, GError **error)
{
    const GOptionEntry entries[] = {
        {"listen", 0, 0, G_OPTION_ARG_FILENAME, &flags->address_text,
         "Where to listen (default " DEFAULT_ADDRESS "); :PORT is every address", "ADDR:PORT"},
        {"allow", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->settings.networks,
         "Answer only these addresses (default loopback,private); may be repeated", "CIDR"},
        {"allow-host", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->settings.host_names,
         "Also answer browsers, and loopback, under this host name; may be repeated", "NAME"},
        {"token-file", 0, 0, G_OPTION_ARG_FILENAME, &flags->settings.token_path,
         "Require this file's token, as a bearer token or a Basic password", "FILE"},
        {"tls-cert", 0, 0, G_OPTION_ARG_FILENAME, &flags->settings.certificate_path,
         "Serve HTTPS with this PEM certificate chain", "FILE"},
        {"tls-key", 0, 0, G_OPTION_ARG_FILENAME, &flags->settings.key_path,
         "The certificate's PEM private key", "FILE"},
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->pids,
         "Sample only this process and its descendants; may be repeated", "PID"},
        {"rate", 'r', 0, G_OPTION_ARG_FILENAME, &flags->rate, SESSION_RATE_HELP, "HZ"},
        {"max-overhead", 0, 0, G_OPTION_ARG_FILENAME, &flags->max_overhead, SESSION_OVERHEAD_HELP,
         "PERCENT"},
        {"max-memory", 0, 0, G_OPTION_ARG_FILENAME, &flags->max_memory,
         "The most memory that the daemon may take (default 256MiB)", "SIZE"},
        {"always", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->kept.types,
         "Keep these types on, like wall,gc,exceptions; may be repeated", "TYPES"},
        {"allow-call-probes", 0, 0, G_OPTION_ARG_NONE, &flags->allows_calls,
         "Offer type=calls, which costs a program some 10 us a call", NULL},
        {"data-dir", 0, 0, G_OPTION_ARG_FILENAME, &flags->kept.directory,
         "Where history is kept (default " ALWAYS_DEFAULT_DIRECTORY ")", "DIR"},
        {"retention", 0, 0, G_OPTION_ARG_FILENAME, &flags->kept.retention,
         "For how long, with a unit: 36h, 2w (default 7d)", "TIME"},
        {"max-disk", 0, 0, G_OPTION_ARG_FILENAME, &flags->kept.max_disk,
         "In how much space (default 1GiB)", "SIZE"},
        {"no-history", 0, 0, G_OPTION_ARG_NONE, &flags->kept.has_no_history, "Keep none", NULL},
        {"slow", 0, 0, G_OPTION_ARG_FILENAME, &flags->slow,
         "Keep the profile of a request or job that lasts this long (default 100ms)", "TIME"},
        {"no-requests", 0, 0, G_OPTION_ARG_NONE, &flags->kept.has_no_requests,
         "Do not follow requests and jobs", NULL},
        {"no-coverage", 0, 0, G_OPTION_ARG_NONE, &flags->kept.has_no_coverage,
         "Do not read which methods have run", NULL},
        {"push", 0, 0, G_OPTION_ARG_FILENAME, &flags->kept.push.url,
         "Send each service's profiles to this Pyroscope", "URL"},
        {"push-token-file", 0, 0, G_OPTION_ARG_FILENAME, &flags->kept.push.token_path,
         "With this file's bearer token", "FILE"},
        {"push-basic-auth-file", 0, 0, G_OPTION_ARG_FILENAME, &flags->kept.push.basic_path,
         "Or with its USER:PASSWORD", "FILE"},
        {"push-tenant", 0, 0, G_OPTION_ARG_FILENAME, &flags->kept.push.tenant, "As this tenant",
         "NAME"},
        {"push-drop-label", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->kept.push.dropped_labels,
         "Without these labels, like pod,container_id; may be repeated", "KEY"},
        {"label", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags->kept.push.labels,
         "Add this label to what is pushed; may be repeated", "KEY=VALUE"},
        {0},
    };
    const struct syntax syntax = {
        .usage = "serve [OPTION...] [-- CMD...]",
        .summary = "Samples every Ruby process in sight, or only CMD, the given pids and their\n"
                   "descendants, and serves profiles over HTTP:\n\n"
                   "  go tool pprof -top 'http://" DEFAULT_ADDRESS "/profile?seconds=30'",
        .flags = entries,
        .reads_environment = true,
    };

    return options_parse(&syntax, arguments, &flags->command, error);
}

int serve_command(char **arguments, GError **error)
{
    g_auto(serve_flags_t) flags = {0};
    struct listen_address address;

    if (!read_flags(arguments, &flags, error))
        return EXIT_SUCCESS;
    if (!listen_address_parse(flags.address_text ? flags.address_text : DEFAULT_ADDRESS, &address,
                              error)) {
        g_prefix_error(error, "--listen: ");
        return EXIT_USAGE;
    }

    if (!set_memory_limit(flags.max_memory, error))
        return EXIT_USAGE;

    g_autoptr(always_t) always = always_new(&flags.kept, flags.allows_calls, error);
    if (!always)
        return EXIT_USAGE;

    g_autoptr(access_t) access = access_new(&flags.settings, address.host, error);
    if (!access)
        return EXIT_USAGE;

    const struct session_settings scope = {
        .pids = flags.pids,
        .rate = flags.rate,
        .max_overhead = flags.max_overhead,
        .slow = flags.slow,
        .command = flags.command,
        .allows_calls = flags.allows_calls,
    };
    g_autoptr(session_t) session = session_new(&scope, error);
    if (!session)
        return EXIT_USAGE;

    const int listener = listener_open(&address, error);
    if (listener < 0)
        return EXIT_FAILURE;

    const int status = serve(session, listener, access, always, flags.allows_calls, error);
    close(listener);
    return status;
}
