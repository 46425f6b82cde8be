// rbloupe serve: the daemon.
#include <stdlib.h>
#include <unistd.h>

#include "cli/always.h"
#include "cli/command.h"
#include "cli/notifier.h"
#include "cli/options.h"
#include "cli/session.h"
#include "error.h"
#include "http/listener.h"
#include "http/server.h"
#include "log.h"

#define DEFAULT_ADDRESS "127.0.0.1:9090"

struct probe_settings {
    struct always_types always;
    gboolean allows_calls;
};

static bool read_always(char *const *lists, struct probe_settings *probes, GError **error)
{
    if (!always_parse(lists, &probes->always, error)) {
        g_prefix_error(error, "--always: ");
        return false;
    }
    if (probes->always.has[PROFILE_CALLS] && !probes->allows_calls) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "--always: calls slows a program severalfold, and needs --allow-call-probes");
        return false;
    }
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

static int serve(struct session *session, int listener, const struct access *access,
                 const struct probe_settings *probes, GError **error)
{
    g_autoptr(notifier_t) notifier = notifier_new();

    if (!session_start(session, error))
        return EXIT_FAILURE;

    G_GNUC_UNUSED g_autoptr(always_t) always =
        always_start(session_sampler(session), &probes->always);
    g_autoptr(http_server_t) server =
        http_server_start(listener, access, session_sampler(session), probes->allows_calls, error);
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
    notifier_send(notifier, "STOPPING=1");
    return session_wait_for_command(session);
}

int serve_command(char **arguments, GError **error)
{
    g_autofree char *address_text = NULL;
    g_auto(GStrv) pids = NULL;
    g_autofree char *rate = NULL;
    g_autofree char *max_overhead = NULL;
    g_auto(GStrv) always = NULL;
    struct probe_settings probes = {0};
    g_auto(access_settings_t) settings = {0};
    char **command = NULL;
    const GOptionEntry flags[] = {
        {"listen", 0, 0, G_OPTION_ARG_FILENAME, &address_text,
         "Where to listen (default " DEFAULT_ADDRESS "); :PORT is every address", "ADDR:PORT"},
        {"allow", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &settings.networks,
         "Answer only these addresses (default loopback,private); may be repeated", "CIDR"},
        {"allow-host", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &settings.host_names,
         "On loopback, also answer to this host name; may be repeated", "NAME"},
        {"token-file", 0, 0, G_OPTION_ARG_FILENAME, &settings.token_path,
         "Require this file's token, as a bearer token or a Basic password", "FILE"},
        {"tls-cert", 0, 0, G_OPTION_ARG_FILENAME, &settings.certificate_path,
         "Serve HTTPS with this PEM certificate chain", "FILE"},
        {"tls-key", 0, 0, G_OPTION_ARG_FILENAME, &settings.key_path,
         "The certificate's PEM private key", "FILE"},
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &pids,
         "Sample only this process and its descendants; may be repeated", "PID"},
        {"rate", 'r', 0, G_OPTION_ARG_FILENAME, &rate, SESSION_RATE_HELP, "HZ"},
        {"max-overhead", 0, 0, G_OPTION_ARG_FILENAME, &max_overhead, SESSION_OVERHEAD_HELP,
         "PERCENT"},
        {"always", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &always,
         "Keep these types on, like wall,gc,exceptions; may be repeated", "TYPES"},
        {"allow-call-probes", 0, 0, G_OPTION_ARG_NONE, &probes.allows_calls,
         "Offer type=calls, which slows a program severalfold and can crash Ruby 3.0 to 3.2", NULL},
        {0},
    };
    const struct syntax syntax = {
        .usage = "serve [OPTION...] [-- CMD...]",
        .summary = "Samples every Ruby process in sight, or only CMD, the given pids and their\n"
                   "descendants, and serves profiles over HTTP:\n\n"
                   "  go tool pprof -top 'http://" DEFAULT_ADDRESS "/profile?seconds=30'",
        .flags = flags,
        .reads_environment = true,
    };
    struct listen_address address;

    if (!options_parse(&syntax, arguments, &command, error))
        return EXIT_SUCCESS;
    if (!listen_address_parse(address_text ? address_text : DEFAULT_ADDRESS, &address, error)) {
        g_prefix_error(error, "--listen: ");
        return EXIT_USAGE;
    }
    if (!read_always(always, &probes, error))
        return EXIT_USAGE;

    g_autoptr(access_t) access = access_new(&settings, address.host, error);
    if (!access)
        return EXIT_USAGE;

    const struct session_settings scope = {
        .pids = pids,
        .rate = rate,
        .max_overhead = max_overhead,
        .command = command,
    };
    g_autoptr(session_t) session = session_new(&scope, error);
    if (!session)
        return EXIT_USAGE;

    const int listener = listener_open(&address, error);
    if (listener < 0)
        return EXIT_FAILURE;

    const int status = serve(session, listener, access, &probes, error);
    close(listener);
    return status;
}
