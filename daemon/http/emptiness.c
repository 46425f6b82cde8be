#include "http/emptiness.h"

#include <string.h>

#include "base/error.h"
#include "http/availability.h"

bool emptiness_explain_live(const struct http_context *context, struct filter_miss *miss,
                            bool had_process, struct profile *profile, GError **error)
{
    const struct profile_type *type = profile_header(profile)->type;

    if (profile_row_count(profile) > 0)
        return true;

    // An idle process has no sample to show its labels.
    g_autoptr(GPtrArray) reports = sampler_list_processes(context->sampler);
    for (guint i = 0; i < reports->len; i++)
        filter_miss_add(miss, ((const struct process_report *)reports->pdata[i])->labels);

    g_autofree char *mismatch = filter_miss_explain(miss);
    const char *cause = mismatch && (had_process || reports->len > 0)
                            ? mismatch
                            : "no Ruby process was there to profile";
    if (mismatch || !had_process)
        profile_add_comment(profile, "%s", cause);
    // That Ruby used no CPU is true even where there is none.
    if (had_process || type->is_cpu_time)
        return true;
    g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED, "type %s covered no process: %s",
                type->name, cause);
    return false;
}

// The note on a process that was left out, if there is no sign of one that was not.
static const char *find_total_refusal(const struct profile *profile)
{
    const GPtrArray *comments = profile_comments(profile);
    const char *refusal = NULL;

    for (guint i = 0; i < comments->len; i++) {
        if (g_str_has_prefix(comments->pdata[i], READING_BASE_PREFIX))
            continue;
        if (g_str_equal(comments->pdata[i], NOTE_OTHERS_COVERED))
            return NULL;
        if (!refusal && strstr(comments->pdata[i], ": " NOTE_LEFT_OUT))
            refusal = comments->pdata[i];
    }
    return refusal;
}

static bool has_own_rows(const struct profile *profile)
{
    for (size_t i = 0; i < profile_row_count(profile); i++) {
        if (!profile_row_is_base(profile_row(profile, i)))
            return true;
    }
    return false;
}

bool emptiness_explain_past(const struct http_context *context, const struct history_query *query,
                            struct profile *profile, GError **error)
{
    if (has_own_rows(profile))
        return true;

    const char *refusal = find_total_refusal(profile);
    if (refusal) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED,
                    "type %s covered no process in that range: %s", query->type->name, refusal);
        return false;
    }
    if (label_filter_count(query->filter) == 0)
        return true;

    g_autofree char *mismatch = filter_miss_explain(query->miss);
    if (mismatch)
        profile_add_comment(profile, "%s", mismatch);
    // History does not have the labels of what it left out, but those processes may still run.
    return query->type->slows_target ||
           availability_check(context, query->type, query->filter, error);
}
