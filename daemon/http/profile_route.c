#include "http/profile_route.h"

#include <malloc.h>

#include "base/clock.h"
#include "base/log.h"
#include "collect/capture.h"
#include "collect/heaps.h"
#include "http/availability.h"
#include "http/emptiness.h"
#include "http/profile_query.h"
#include "http/reply_stream.h"
#include "http/requests_route.h"
#include "http/version_choice.h"
#include "profile/basis.h"
#include "push/scrape.h"

#define CAPTURE_POLL_MS 100

static enum request_news wait_for_window(const struct request *request,
                                         const struct capture *capture)
{
    enum request_news news = REQUEST_GOES_ON;

    for (int timeout_ms; news == REQUEST_GOES_ON && !capture_lacks_memory(capture) &&
                         (timeout_ms = capture_remaining_ms(capture)) > 0;)
        news = request_wait(request, MIN(timeout_ms, CAPTURE_POLL_MS));
    return news;
}

// A new reference to what the reply shows of it.
static struct shared_profile *apply_view(const struct request *request,
                                         const struct profile_query *query,
                                         struct shared_profile *whole, GError **error)
{
    const struct profile *profile = whole->profile;
    const bool is_for_people = query->format->is_for_people;
    g_auto(memory_claim_t) claim = {0};

    if (!view_may_change(&query->view, profile_header(profile)->type,
                         profile_is_comparison(profile), is_for_people))
        return shared_profile_ref(whole);
    if (!request_claim_memory(request, &claim, 0, (int64_t)profile_memory(profile), error))
        return NULL;

    struct profile *shown = view_apply(&query->view, profile, is_for_people, error);
    return shown ? shared_profile_new(shown, &claim) : NULL;
}

// Takes `claim`, which covers the encoder.
static struct reply reply_encoded(const struct request *request, const struct profile_query *query,
                                  enum audience audience, struct shared_profile *whole,
                                  struct memory_claim *claim)
{
    const struct format *format = query->format;
    g_autoptr(GError) error = NULL;
    g_autoptr(shared_profile_t) shared = apply_view(request, query, whole, &error);
    const struct format_options options = {.audience = audience, .view = query->view};
    struct reply_stream *stream =
        shared ? reply_stream_start(shared, format, &options, claim, request->client_fd, &error)
               : NULL;

    if (!stream)
        return reply_error(error);
    return (struct reply){
        .status = HTTP_OK,
        .content_type = format->content_type,
        .stream = stream,
        .extension = format->is_binary ? format->extensions[0] : NULL,
        .comments = format->holds_comments ? NULL : basis_and_comments(shared->profile),
    };
}

// Takes the profile. `claim` has what was claimed for it so far, and the caller clears what is
// left.
static struct reply reply_finished(const struct request *request, const struct profile_query *query,
                                   enum audience audience, struct profile *profile,
                                   struct memory_claim *claim)
{
    g_autoptr(GError) error = NULL;

    if (query->versions_note)
        profile_add_comment(profile, "%s", query->versions_note);
    if (audience == AUDIENCE_SCRAPER)
        scrape_fit(profile);
    if (!request_claim_memory(request, claim, (int64_t)profile_memory(profile),
                              format_memory(query->format, profile), &error)) {
        profile_free(profile);
        return reply_error(error);
    }

    g_autoptr(shared_profile_t) shared = shared_profile_new(profile, claim);
    struct reply reply = reply_encoded(request, query, audience, shared, claim);
    if (query->keeps && reply.status == HTTP_OK)
        reply.profile_id = kept_profiles_put(request->context->kept_profiles, shared);
    return reply;
}

static struct reply reply_kept(const struct request *request, const struct profile_query *query,
                               enum audience audience)
{
    if (audience == AUDIENCE_SCRAPER)
        return reply_text(HTTP_BAD_REQUEST, "id works only on /profile");

    g_autoptr(shared_profile_t) kept =
        kept_profiles_find(request->context->kept_profiles, query->id);
    g_auto(memory_claim_t) claim = {0};
    g_autoptr(GError) error = NULL;

    if (!kept)
        return reply_text(HTTP_NOT_FOUND,
                          "no profile has the id '%s'; only the last few are kept, until a restart "
                          "or until memory is short",
                          query->id);
    if (!request_claim_memory(request, &claim, 0, format_memory(query->format, kept->profile),
                              &error))
        return reply_error(error);
    return reply_encoded(request, query, audience, kept, &claim);
}

static struct reply reply_request(const struct request *request, const struct profile_query *query,
                                  enum audience audience)
{
    g_auto(memory_claim_t) claim = {0};
    g_autoptr(GError) error = NULL;
    struct profile *profile = requests_find_profile(request, query->request, &error);

    if (profile)
        return reply_finished(request, query, audience, profile, &claim);
    return error ? reply_error(error)
                 : reply_text(
                       HTTP_NOT_FOUND,
                       "no request has the id '%s'; as history ages, it keeps only the slowest",
                       query->request);
}

static struct history_query ask_of_history(const struct profile_query *query,
                                           enum audience audience)
{
    const struct view *view = &query->view;
    struct format_memory encoder = query->format->memory;

    if (view_may_change(view, query->type, profile_query_has_base(query),
                        query->format->is_for_people)) {
        encoder.node += VIEW_NODE_MEMORY;
        encoder.row += VIEW_ROW_MEMORY;
    }
    return (struct history_query){
        .type = query->type,
        .filter = query->filter,
        .range = query->past.range,
        .base = query->past.base,
        .base_filter = query->base_filter,
        .encoder = encoder,
        .label_use = audience == AUDIENCE_SCRAPER                  ? LABEL_USE_NO_PROCESS
                     : view->by_thread || *view->by                ? LABEL_USE_REQUIRED
                     : query->keeps || query->format->shows_labels ? LABEL_USE_SHOWN
                                                                   : LABEL_USE_HIDDEN,
    };
}

static struct reply recall_profile(const struct request *request, const struct profile_query *query,
                                   enum audience audience)
{
    g_autoptr(filter_miss_t) miss = filter_miss_new(query->filter);
    struct history_query wanted = ask_of_history(query, audience);
    g_autoptr(GError) error = NULL;
    g_autofree char *range = NULL;
    g_auto(memory_claim_t) claim = {0};

    wanted.miss = miss;

    g_autoptr(profile_t) profile = past_read(request, wanted, &range, &error);
    if (!profile)
        return reply_error(error);
    if (range && !emptiness_explain_past(request->context, &wanted, profile, &error))
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);

    struct reply reply =
        reply_finished(request, query, audience, g_steal_pointer(&profile), &claim);
    reply.range = g_steal_pointer(&range);
    malloc_trim(0);
    return reply;
}

static struct reply compare_live(const struct request *request, const struct profile_query *query,
                                 enum audience audience, const struct profile *live)
{
    struct history_query wanted = ask_of_history(query, audience);
    g_autoptr(GError) error = NULL;
    g_auto(memory_claim_t) claim = {0};

    wanted.live = live;

    struct profile *profile = past_read(request, wanted, NULL, &error);
    return profile ? reply_finished(request, query, audience, profile, &claim) : reply_error(error);
}

static struct reply take_profile(const struct request *request, const struct profile_query *query,
                                 enum audience audience)
{
    g_autoptr(filter_miss_t) miss = filter_miss_new(query->filter);
    g_auto(memory_claim_t) claim = {0};
    g_autoptr(GError) error = NULL;
    const struct capture_options options = {
        .type = query->type,
        .duration_ns = query->duration_ns,
        .filter = query->filter,
        .miss = miss,
        .wants_native = query->wants_native,
        .counts_requests = requests_are_followed(request->context),
        .keeps_timeline = query->format->uses_timeline || query->keeps,
        .claim = &claim,
        .format = query->format,
    };

    if (!request_claim_memory(request, &claim, 0, CAPTURE_FIRST_CLAIM, &error))
        return reply_error(error);

    struct capture *capture = capture_start(request->context->sampler, &options);
    if (!capture_check(capture, &error)) {
        capture_abandon(capture);
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);
    }

    const enum request_news end = wait_for_window(request, capture);
    g_auto(outcome_t) outcome = {0};
    g_autoptr(profile_t) profile = capture_finish(capture, &outcome, &error);

    if (outcome.crash)
        log_line("%s", outcome.crash);
    if (!profile)
        return reply_error(error);
    // A client that closed only its sending side looks the same, and can still read this.
    if (end == REQUEST_CLIENT_LEFT)
        return reply_text(HTTP_BAD_REQUEST, "the connection was closed before the profile ended");
    // A scraper asks every host alike, and would call one without such a Ruby down.
    if (!emptiness_explain_live(request->context, miss, outcome.had_process, profile, &error) &&
        audience != AUDIENCE_SCRAPER)
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);
    if (end == REQUEST_SHUTDOWN)
        profile_add_comment(profile, "cut short because rbloupe was stopped");
    if (query->type->caveat_if_attached)
        profile_add_comment(profile, "%s", query->type->caveat_if_attached);
    if (profile_query_has_base(query))
        return compare_live(request, query, audience, profile);
    return reply_finished(request, query, audience, g_steal_pointer(&profile), &claim);
}

static struct reply read_heaps(const struct request *request, const struct profile_query *query,
                               enum audience audience)
{
    const int64_t until_ns = clock_now_ns() + query->duration_ns;
    g_autoptr(filter_miss_t) miss = filter_miss_new(query->filter);
    g_autoptr(heaps_t) heaps =
        heaps_new(request->context->sampler,
                  &(struct heaps_options){query->filter, miss, request_cancel(request)});
    g_auto(memory_claim_t) claim = {0};
    g_autoptr(GError) error = NULL;

    if (query->duration_ns && !heaps_mark(heaps, &error))
        return reply_error(error);
    for (int64_t left_ns; (left_ns = until_ns - clock_now_ns()) > 0 &&
                          request_wait(request, (int)(left_ns / NS_PER_MS) + 1) == REQUEST_GOES_ON;)
        continue;

    g_autoptr(profile_t) profile = heaps_read(heaps, &error);
    if (!profile)
        return reply_error(error);
    if (!emptiness_explain_live(request->context, miss, heaps_had_process(heaps), profile,
                                &error) &&
        audience != AUDIENCE_SCRAPER)
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);
    return reply_finished(request, query, audience, g_steal_pointer(&profile), &claim);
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
    if (query->request)
        return reply_request(request, query, audience);

    const bool is_live = !past_has_range(&query->past);
    if ((!is_live || profile_query_has_base(query)) && !past_check(context, query->type, &error))
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);
    if (query->base_version && !version_choice_apply(request, query, &error))
        return reply_error(error);
    if (is_live && !availability_check_pids(context, (const pid_t *)query->pids->data,
                                            query->pids->len, &error))
        return reply_text(HTTP_NOT_FOUND, "%s", error->message);
    if (is_live && !availability_check(context, query->type, query->filter, &error))
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);

    if (atomic_fetch_add(&context->running_profiles, 1) < HTTP_MAX_RUNNING_PROFILES)
        reply = (query->type->is_reading ? read_heaps
                 : is_live               ? take_profile
                                         : recall_profile)(request, query, audience);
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

struct reply heap_route_for_scrapers(const struct request *request)
{
    g_autoptr(GArray) parameters = g_array_new(FALSE, FALSE, sizeof(struct parameter));
    struct request with_type = *request;

    g_array_append_vals(parameters, &(struct parameter){"type", "heap"}, 1);
    g_array_append_vals(parameters, request->parameters, (guint)request->parameter_count);
    with_type.parameters = (const struct parameter *)parameters->data;
    with_type.parameter_count = parameters->len;
    return answer(&with_type, AUDIENCE_SCRAPER);
}
