#include "http/profile_route.h"

#include <malloc.h>
#include <poll.h>

#include "base/log.h"
#include "collect/capture.h"
#include "http/availability.h"
#include "http/emptiness.h"
#include "http/profile_query.h"
#include "profile/basis.h"

static const char *const labels_hidden_from_scrapers[] = {"pid", "process", "thread", NULL};

enum window_end {
    WINDOW_COMPLETE,
    WINDOW_CLIENT_LEFT,
    WINDOW_SHUTDOWN,
};

static enum window_end wait_for_window(const struct request *request, const struct capture *capture)
{
    struct pollfd events[] = {
        {.fd = request->client_fd, .events = POLLRDHUP},
        {.fd = request->context->shutdown_fd, .events = POLLIN},
    };

    for (int timeout_ms; (timeout_ms = capture_remaining_ms(capture)) > 0;) {
        if (poll(events, G_N_ELEMENTS(events), timeout_ms) > 0)
            return events[0].revents ? WINDOW_CLIENT_LEFT : WINDOW_SHUTDOWN;
    }
    return WINDOW_COMPLETE;
}

static struct reply reply_encoded(const struct profile_query *query, enum audience audience,
                                  const struct profile *profile)
{
    return (struct reply){
        .status = HTTP_OK,
        .content_type = query->format->content_type,
        .body = format_encode(query->format, profile, false,
                              &(struct format_options){audience, query->by_thread}),
        .extension = query->format->is_binary ? query->format->extensions[0] : NULL,
        .comments = query->format->holds_comments ? NULL : basis_and_comments(profile),
    };
}

// Takes the profile.
static struct reply reply_finished(const struct request *request, const struct profile_query *query,
                                   enum audience audience, struct profile *profile)
{
    if (past_has_base(&query->past))
        past_add_base(request->context->history,
                      &(struct history_query){query->type, query->filter, query->past.base},
                      profile);
    if (audience == AUDIENCE_SCRAPER)
        profile_drop_labels(profile, labels_hidden_from_scrapers);

    struct reply reply = reply_encoded(query, audience, profile);
    if (query->keeps)
        reply.profile_id = kept_profiles_put(request->context->kept_profiles, profile);
    else
        profile_free(profile);
    return reply;
}

static struct reply reply_kept(const struct request *request, const struct profile_query *query,
                               enum audience audience)
{
    if (audience == AUDIENCE_SCRAPER)
        return reply_text(HTTP_BAD_REQUEST, "id works only on /profile");

    g_autoptr(kept_profile_t) kept =
        kept_profiles_borrow(request->context->kept_profiles, query->id);
    if (!kept)
        return reply_text(HTTP_NOT_FOUND,
                          "no profile has the id '%s'; only the last few are kept, until a restart",
                          query->id);
    return reply_encoded(query, audience, kept_profile_contents(kept));
}

static struct reply recall_profile(const struct request *request, const struct profile_query *query,
                                   enum audience audience)
{
    const struct history_query wanted = {query->type, query->filter, query->past.range};
    g_autoptr(GError) error = NULL;
    g_autofree char *range = NULL;
    g_autoptr(profile_t) profile = past_read(request->context->history, &wanted, &range);

    if (range && !emptiness_explain_past(request->context, &wanted, profile, &error))
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);

    struct reply reply = reply_finished(request, query, audience, g_steal_pointer(&profile));
    reply.range = g_steal_pointer(&range);
    malloc_trim(0);
    return reply;
}

static struct reply take_profile(const struct request *request, const struct profile_query *query,
                                 enum audience audience)
{
    g_autoptr(filter_miss_t) miss = filter_miss_new(query->filter);
    const struct capture_options options = {
        .type = query->type,
        .duration_ns = query->duration_ns,
        .filter = query->filter,
        .miss = miss,
        .wants_native = query->wants_native,
        .keeps_timeline = query->format->uses_timeline || query->keeps,
    };
    struct capture *capture = capture_start(request->context->sampler, &options);
    g_autoptr(GError) error = NULL;

    if (!capture_check(capture, &error)) {
        capture_abandon(capture);
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);
    }

    const enum window_end end = wait_for_window(request, capture);
    g_auto(outcome_t) outcome = {0};
    g_autoptr(profile_t) profile = capture_finish(capture, &outcome, &error);

    if (outcome.crash)
        log_line("%s", outcome.crash);
    if (!profile)
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);
    // A client that closed only its sending side looks the same, and can still read this.
    if (end == WINDOW_CLIENT_LEFT)
        return reply_text(HTTP_BAD_REQUEST, "the connection was closed before the profile ended");
    // A scraper asks every host alike, and would call one without such a Ruby down.
    if (!emptiness_explain_live(request->context, miss, outcome.had_process, profile, &error) &&
        audience != AUDIENCE_SCRAPER)
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);
    if (end == WINDOW_SHUTDOWN)
        profile_add_comment(profile, "cut short because rbloupe was stopped");
    if (query->type->caveat_if_attached)
        profile_add_comment(profile, "%s", query->type->caveat_if_attached);
    return reply_finished(request, query, audience, g_steal_pointer(&profile));
}

static struct reply answer(const struct request *request, enum audience audience)
{
    struct http_context *context = request->context;
    g_autoptr(GError) error = NULL;
    g_autoptr(profile_query_t) query =
        profile_query_parse(request->parameters, request->parameter_count, &error);
    struct reply reply;

    if (!query)
        return reply_text(HTTP_BAD_REQUEST, "%s", error->message);
    if (query->id)
        return reply_kept(request, query, audience);

    const bool is_live = !past_has_range(&query->past);
    if ((!is_live || past_has_base(&query->past)) && !past_check(context, query->type, &error))
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);
    if (is_live && !availability_check_pids(context, (const pid_t *)query->pids->data,
                                            query->pids->len, &error))
        return reply_text(HTTP_NOT_FOUND, "%s", error->message);
    if (is_live && !availability_check(context, query->type, query->filter, &error))
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);

    if (atomic_fetch_add(&context->running_profiles, 1) < HTTP_MAX_RUNNING_PROFILES)
        reply = (is_live ? take_profile : recall_profile)(request, query, audience);
    else
        reply =
            reply_text(HTTP_TOO_MANY_REQUESTS,
                       "too many requests: %d profiles are being taken; ask again when one ends",
                       HTTP_MAX_RUNNING_PROFILES);
    atomic_fetch_sub(&context->running_profiles, 1);
    return reply;
}

struct reply profile_route(const struct request *request)
{
    return answer(request, AUDIENCE_PEOPLE);
}

struct reply profile_route_for_scrapers(const struct request *request)
{
    return answer(request, AUDIENCE_SCRAPER);
}
