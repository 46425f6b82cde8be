#include "http/past.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/parse.h"
#include "store/request_history.h"
#include "store/version_history.h"

#define UNSET       (-1)
#define FIRST_CLAIM (4 << 20)

struct past_query past_query_new(void)
{
    return (struct past_query){clock_epoch_ms(), UNSET, {UNSET, UNSET}, {UNSET, UNSET}};
}

bool past_query_read(struct past_query *query, const struct parameter *given, GError **error)
{
    struct time_range *range =
        g_str_has_prefix(given->name, "base_") ? &query->base : &query->range;
    int64_t last_ns = 0;

    if (!g_str_equal(given->name, "last"))
        return parse_time(given->value, query->now_ms,
                          g_str_has_suffix(given->name, "from") ? &range->from_ms : &range->to_ms,
                          error);
    if (!parse_age(given->value, &last_ns, error))
        return false;
    query->last_ms = MAX(last_ns / NS_PER_MS, 1);
    return true;
}

static const char *find_misuse(const struct past_query *query)
{
    const struct time_range *range = &query->range;

    if (query->last_ms != UNSET && range->from_ms != UNSET)
        return "give either last or from, not both";
    if (query->last_ms == UNSET && range->from_ms == UNSET && range->to_ms != UNSET)
        return "to needs from or last, to say where the range starts";
    if ((query->base.from_ms == UNSET) != (query->base.to_ms == UNSET))
        return "base_from and base_to go together";
    if (past_has_base(query) && query->base.from_ms >= query->base.to_ms)
        return "base_from must be before base_to";
    if (range->from_ms > query->now_ms)
        return "from is in the future; seconds= takes a profile from now on";
    return range->to_ms != UNSET && range->from_ms >= range->to_ms ? "from must be before to"
                                                                   : NULL;
}

bool past_query_finish(struct past_query *query, GError **error)
{
    struct time_range *range = &query->range;

    if (find_misuse(query)) {
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_USAGE, find_misuse(query));
        return false;
    }
    if (query->last_ms != UNSET)
        range->from_ms =
            MAX((range->to_ms == UNSET ? query->now_ms : range->to_ms) - query->last_ms, 0);
    // A window may open between now and the reading.
    if (range->from_ms != UNSET && range->to_ms == UNSET)
        range->to_ms = query->now_ms + WINDOW_MS;
    return true;
}

bool past_has_range(const struct past_query *query)
{
    return query->range.from_ms != UNSET;
}

bool past_has_base(const struct past_query *query)
{
    return query->base.from_ms != UNSET;
}

bool past_check(const struct http_context *context, const struct profile_type *type, GError **error)
{
    if (!context->history)
        g_set_error(
            error, RBLOUPE_ERROR, ERROR_UNSUPPORTED,
            "this rbloupe keeps no history: it has --no-history, or another has its --data-dir");
    else if (!history_keeps(context->history, type->kind))
        g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED,
                    "there is no history of type %s; start serve with --always %s", type->name,
                    type->name);
    else
        return true;
    return false;
}

static void say_what_is_covered(struct profile *profile, const char *subject,
                                struct time_range covered)
{
    g_autofree char *range = time_range_format(covered);

    if (covered.to_ms)
        profile_add_comment(profile, "%s covers %s", subject, range);
    else
        profile_add_comment(profile, "%s covers nothing: there is no history in that range",
                            subject);
}

static void count_requests(const struct request *request, const struct history_query *query,
                           const struct history_coverage *covered, struct profile *profile)
{
    struct history *history = request->context->history;
    struct request_query wanted = {covered->range, query->filter, NULL, query->cancel};

    profile_add_extent(profile, EXTENT_REQUESTS,
                       query->live ? profile_extent(query->live, EXTENT_REQUESTS, false)
                                   : request_history_count(history, &wanted, covered->range_ms),
                       false);
    wanted.range = covered->base;
    wanted.filter = query->base_filter ? query->base_filter : query->filter;
    if (covered->base.to_ms)
        profile_add_extent(profile, EXTENT_REQUESTS,
                           request_history_count(history, &wanted, covered->base_ms), true);
}

// A version's samples are of the time for which it ran, which may be a small part of the range.
static bool time_versions(struct history *history, const struct history_query *query,
                          const struct history_coverage *covered, struct profile *profile,
                          GError **error)
{
    g_autoptr(version_log_t) own =
        version_history_read(history, covered->range, query->filter, query->cancel, error);

    if (!own)
        return false;
    if (own->spans->len)
        profile_set_window(profile, version_log_span(own, 0)->from_ms * NS_PER_MS,
                           version_log_time_ms(own) * NS_PER_MS);
    if (!covered->base.to_ms)
        return true;

    g_autoptr(version_log_t) base =
        version_history_read(history, covered->base, query->base_filter, query->cancel, error);
    if (base)
        profile_add_extent(profile, EXTENT_TIME, version_log_time_ms(base) * NS_PER_MS, true);
    return base != NULL;
}

struct profile *past_read(const struct request *request, struct history_query query, char **range,
                          GError **error)
{
    struct history *history = request->context->history;
    const bool is_of_versions = label_filter_find(query.filter, "version") != NULL;
    struct history_coverage covered;
    struct memory_claim room = {0};

    // It waits for room to begin in. From then on the reading claims its own.
    if (!request_claim_memory(request, &room, 0, FIRST_CLAIM, error))
        return NULL;
    memory_claim_clear(&room);
    query.cancel = request_cancel(request);
    if (is_of_versions && !query.base_filter)
        query.base_filter = query.filter;

    g_autoptr(profile_t) profile = history_read(history, &query, &covered, error);
    if (!profile || (is_of_versions && !time_versions(history, &query, &covered, profile, error)))
        return NULL;
    count_requests(request, &query, &covered, profile);
    if (!query.live) {
        *range = covered.range.to_ms ? time_range_format(covered.range) : NULL;
        say_what_is_covered(profile, "this profile", covered.range);
    }
    if (profile_is_comparison(profile))
        say_what_is_covered(profile, "its base", covered.base);
    return g_steal_pointer(&profile);
}
