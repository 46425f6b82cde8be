#include "profile/fairness.h"

#include <math.h>

#include "base/clock.h"
#include "base/error.h"

// Sums must stay within 64 bits.
#define MAX_MAGNITUDE 0x1p61

static const struct unit {
    const char *name;
    enum extent extent;
    double size;
    const char *if_unknown;
} units[] = {
    [PER_REQUEST] = {FAIRNESS_PER_REQUEST, EXTENT_REQUESTS, 1,
                     "has no count of requests; a daemon's profile or one of `record --pid` has, "
                     "unless it is filtered afterwards"},
    [PER_SECOND] = {"per second", EXTENT_TIME, NS_PER_SECOND, "has no duration"},
    [PER_RUN] = {"per run", EXTENT_RUNS, 1, NULL},
};

static bool both_have(const struct profile *profile, enum extent extent)
{
    const int64_t least = extent == EXTENT_TIME ? NS_PER_MS : 1;

    return profile_extent(profile, extent, false) >= least &&
           profile_extent(profile, extent, true) >= least;
}

static enum view_unit default_unit(const struct profile *profile)
{
    const struct profile_type *type = profile_header(profile)->type;

    // What a heap holds and what a boot loads do not grow with the time that they were watched.
    if (type->is_reading || type->kind == PROFILE_REQUIRE ||
        (type->kind == PROFILE_FOREIGN && g_str_has_prefix(type->name, "inuse_")))
        return PER_RUN;
    if (both_have(profile, EXTENT_REQUESTS))
        return PER_REQUEST;
    return both_have(profile, EXTENT_TIME) && !profile_extent(profile, EXTENT_RUNS, false) &&
                   !profile_extent(profile, EXTENT_RUNS, true)
               ? PER_SECOND
               : PER_RUN;
}

static bool choose_by_extent(const struct profile *profile, const struct unit *unit,
                             struct comparison_terms *terms, GError **error)
{
    const double own = (double)profile_extent(profile, unit->extent, false);

    if (both_have(profile, unit->extent)) {
        terms->factor = own / (double)profile_extent(profile, unit->extent, true);
        terms->divisor = own / unit->size;
        terms->unit = unit->name;
        terms->is_rate = unit->extent != EXTENT_RUNS;
    } else if (unit->if_unknown) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED, "cannot compare %s: the %s %s",
                    unit->name, own > 1 ? "base" : "profile", unit->if_unknown);
        return false;
    }
    return true;
}

bool fairness_choose(const struct profile *profile, enum view_unit unit,
                     const struct amounts *whole, struct comparison_terms *terms, GError **error)
{
    *terms = (struct comparison_terms){.factor = 1, .divisor = 1};
    if (unit != PER_SHARE) {
        if (!choose_by_extent(profile, &units[unit ? unit : default_unit(profile)], terms, error))
            return false;
    } else if (whole->now > 0 && whole->base > 0) {
        terms->factor = (double)whole->now / (double)whole->base;
        terms->unit = "by share";
    }
    if (profile_magnitude(profile) * terms->factor <= MAX_MAGNITUDE || terms->factor <= 1)
        return true;
    g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED,
                "cannot compare %s: the base is too small a part of the profile to scale",
                terms->unit);
    return false;
}

static struct amounts sum_up(const struct profile *profile)
{
    struct amounts whole = {0};

    for (size_t i = 0; i < profile_row_count(profile); i++)
        amounts_add_row(&whole, profile_row(profile, i));
    return whole;
}

struct growth fairness_growth(const struct profile *profile)
{
    const struct amounts whole = sum_up(profile);
    const double base = fabs((double)whole.base);
    const double margin = amounts_noise_limit(1) * amounts_change_error(&whole, profile);

    if (base == 0)
        return (struct growth){(double)whole.now > margin ? INFINITY : 0, 0};
    return (struct growth){(double)(whole.now - whole.base) / base, margin / base};
}

char *fairness_verdict(const struct profile *profile)
{
    const struct amounts whole = sum_up(profile);
    const struct growth growth = fairness_growth(profile);
    const char *unit = profile_terms(profile)->unit;
    g_autofree char *now = amounts_format_now(&whole, profile);
    g_autofree char *base = amounts_format_base(&whole, profile);
    GString *text = g_string_new(NULL);

    g_string_printf(text, "Compared %s: %s, against %s in the base", unit ? unit : "as recorded",
                    now, base);
    if (whole.base)
        g_string_append_printf(text, ": %+.*f%%", fabs(growth.change) < 0.095, 100 * growth.change);
    if (growth.margin > 0)
        g_string_append_printf(text, " (sampling noise is up to %.*f%%)", growth.margin < 0.095,
                               100 * growth.margin);
    return g_string_free(text, FALSE);
}
