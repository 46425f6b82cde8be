#include "cli/trace/tracing.h"

#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/session/scope_monitor.h"
#include "cli/trace/printer.h"

#define CHECK_INTERVAL_MS 200

struct tracing {
    const struct profile_type *type;
    struct sampler *sampler;
    struct subscription *subscription;
    struct trace_sources *sources;
    struct trace_printer *printer;
    int64_t to_ns;
};

// Fails if Rubies were seen and not one can be traced. `refusal` is the sampler's, or NULL.
static bool check_refusal(const struct tracing *tracing, const char *refusal, GError **error)
{
    bool is_total = false;
    g_autofree char *only_sampled = trace_sources_refusal(tracing->sources, &is_total);

    if (!refusal && is_total)
        refusal = only_sampled;
    if (refusal)
        g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED, "cannot trace %s: %s",
                    tracing->type->name, refusal);
    return refusal == NULL;
}

static bool check(const struct tracing *tracing, GError **error)
{
    g_auto(outcome_t) outcome = sampler_outcome(tracing->sampler, tracing->subscription, false);

    trace_sources_survey(tracing->sources);
    return check_refusal(tracing, outcome.refusal, error);
}

static void wait_until_done(const struct tracing *tracing, struct scope_monitor *monitor)
{
    g_autoptr(GError) refusal = NULL;

    while (!trace_printer_has_failed(tracing->printer)) {
        const int64_t remaining_ns = tracing->to_ns - clock_now_ns();

        // Only a warning so far: the command may yet start a Ruby that can be traced.
        if (!refusal && !check(tracing, &refusal))
            log_line("warning: %s", refusal->message);
        if (remaining_ns <= 0 ||
            !scope_monitor_wait(monitor, trace_printer_has_events(tracing->printer),
                                (int)MIN(remaining_ns / NS_PER_MS + 1, CHECK_INTERVAL_MS)))
            return;
    }
}

static void report_gaps(const struct tracing *tracing, const struct outcome *outcome,
                        const struct trace_tally *tally)
{
    bool is_total = false;
    g_autofree char *only_sampled = trace_sources_refusal(tracing->sources, &is_total);

    if (only_sampled)
        log_line("left out %s", only_sampled);
    for (guint i = 0; i < outcome->notes->len; i++)
        log_line("%s", (const char *)outcome->notes->pdata[i]);
    if (outcome->lost > 0)
        log_line("%" PRIu64 " events were lost: they came faster than they could be read",
                 outcome->lost);
    if (tally->dropped > 0)
        log_line("%" PRIu64 " events were dropped: they came faster than they could be printed; "
                 "write to a file, or narrow them with --match",
                 tally->dropped);
}

static bool report(const struct tracing *tracing, const struct scope_monitor *monitor,
                   const struct outcome *outcome, const struct trace_tally *tally, GError **error)
{
    if (tally->write_errno == EPIPE) // the reader has seen enough
        return true;
    if (tally->write_errno) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot write to standard output: %s",
                    g_strerror(tally->write_errno));
        return false;
    }
    if (tally->events == 0 && monitor->refusal) {
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED, monitor->refusal);
        return false;
    }
    report_gaps(tracing, outcome, tally);
    if (tally->events == 0)
        log_line("nothing was traced: %s", scope_monitor_why_empty(monitor, tracing->type));
    else if (!tally->showed_any)
        log_line("none of the %" PRIu64 " events matched --match", tally->events);
    return true;
}

static void announce(const struct tracing *tracing, const struct session *session)
{
    if (session_has_command(session))
        return;
    if (tracing->type->caveat_if_attached)
        log_line("%s", tracing->type->caveat_if_attached);
    log_line("tracing %s; Ctrl-C stops", tracing->type->name);
}

bool tracing_run(struct session *session, const struct tracing_options *options, GError **error)
{
    struct sampler *sampler = session_sampler(session);
    g_autoptr(trace_sources_t) sources = trace_sources_new(sampler, options->view->type->kind);
    g_auto(scope_monitor_t) monitor = scope_monitor_begin(session, false);
    const struct trace_printer_options printing = {
        .view = options->view,
        .text = options->text,
        .sources = sources,
    };
    struct tracing tracing = {
        .type = options->view->type,
        .sampler = sampler,
        .sources = sources,
        .printer = trace_printer_start(&printing),
    };
    const struct interest interest = {
        .type = options->view->events,
        .duration_ns = options->duration_ns,
        .deliver = trace_printer_deliver,
        .is_behind = trace_printer_is_behind,
        .data = tracing.printer,
    };
    int64_t from_ns = 0;

    tracing.subscription = sampler_subscribe(sampler, &interest, &from_ns);
    tracing.to_ns = from_ns + MIN(options->duration_ns, INT64_MAX - from_ns);

    bool is_good = check(&tracing, error) && session_release_command(session, error);
    if (is_good) {
        announce(&tracing, session);
        wait_until_done(&tracing, &monitor);
    }

    g_auto(outcome_t) outcome = sampler_unsubscribe(sampler, tracing.subscription);
    if (outcome.crash)
        session_note_crash(session);
    is_good = is_good && check_refusal(&tracing, outcome.refusal, error);

    const struct trace_tally tally = trace_printer_finish(tracing.printer, is_good);
    return is_good && report(&tracing, &monitor, &outcome, &tally, error);
}
