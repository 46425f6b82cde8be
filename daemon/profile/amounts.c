#include "profile/amounts.h"

#include <math.h>

#include "profile/precision.h"

#define FALSE_ALARM_ODDS 100
#define SMALL_COUNT      100

static void add_by_jit(struct amounts *amounts, const struct profile_row *row)
{
    const char *jit = labels_find(row->labels, "jit");

    if (g_strcmp0(labels_find(row->labels, "mode"), "jit") == 0)
        amounts->compiled += row->weight;
    else if (g_strcmp0(jit, "none") == 0)
        amounts->without_jit += row->weight;
    else if (jit)
        amounts->not_compiled += row->weight;
}

// An estimate from n samples is off by about 1/sqrt(n) of itself. One from none is no better than
// one from one.
static double variance_of(const struct profile_row *row)
{
    const double weight = (double)row->weight;

    return row->is_estimate ? weight * weight / (double)MAX(row->observations, 1) : 0;
}

void amounts_add_row(struct amounts *amounts, const struct profile_row *row)
{
    if (profile_row_is_base(row)) {
        amounts->base -= row->weight;
        amounts->base_variance += variance_of(row);
        return;
    }
    amounts->now += row->weight;
    amounts->now_variance += variance_of(row);
    add_by_jit(amounts, row);
}

void amounts_add(struct amounts *amounts, const struct amounts *more)
{
    amounts->now += more->now;
    amounts->base += more->base;
    amounts->now_variance += more->now_variance;
    amounts->base_variance += more->base_variance;
    amounts->compiled += more->compiled;
    amounts->not_compiled += more->not_compiled;
    amounts->without_jit += more->without_jit;
}

static char *format_amount(const struct profile *profile, int64_t weight, double variance)
{
    const struct profile_type *type = profile_header(profile)->type;
    const double divisor = profile_terms(profile)->divisor;
    const double part = (double)weight / divisor;
    const double error = sqrt(variance) / divisor;

    if (divisor == 1)
        return profile_type_rounded_amount(type, weight, error);
    // There may be less than one exception for each request.
    if (weight && fabs(part) < SMALL_COUNT &&
        g_str_equal(profile_type_measure(type)->unit, "count"))
        return precision_format(part, error, 1 - (int)floor(log10(fabs(part))));
    return profile_type_rounded_amount(type, llround(CLAMP(part, -0x1p62, 0x1p62)), error);
}

char *amounts_format_now(const struct amounts *amounts, const struct profile *profile)
{
    return format_amount(profile, amounts->now, amounts->now_variance);
}

char *amounts_format_base(const struct amounts *amounts, const struct profile *profile)
{
    return format_amount(profile, amounts->base, amounts->base_variance);
}

char *amounts_format_change(const struct amounts *amounts, const struct profile *profile)
{
    g_autofree char *change = format_amount(profile, amounts->now - amounts->base,
                                            amounts->now_variance + amounts->base_variance);

    return g_strconcat(amounts->now > amounts->base ? "+" : "", change, NULL);
}

char *amounts_format_percent(const struct amounts *amounts, int64_t whole, int decimals)
{
    const double size = fabs((double)whole);

    return whole ? precision_format(100 * (double)amounts->now / size,
                                    100 * sqrt(amounts->now_variance) / size, decimals)
                 : precision_format(0, 0, decimals);
}

// Each of the samples of both sides together would then fall on either by chance, in the ratio of
// their extents. Adding the two variances would be too sure of a side that has few samples or none.
double amounts_change_error(const struct amounts *amounts, const struct profile *profile)
{
    const double factor = profile_terms(profile)->factor;

    return sqrt(amounts->now_variance * factor + amounts->base_variance / factor);
}

static double surprise(double seen, double expected)
{
    return seen > 0 ? seen * log(seen / expected) : 0;
}

// A few samples are far from a normal distribution, and would pass for a change too often. So this
// is the root of the likelihood ratio, which is the same for many.
double amounts_change_score(const struct amounts *amounts, const struct profile *profile)
{
    const double factor = profile_terms(profile)->factor;
    const double variance = amounts->now_variance + amounts->base_variance / (factor * factor);
    const double now = (double)amounts->now;
    const double base = (double)amounts->base / factor;

    if (amounts->now == amounts->base)
        return 0;
    if (variance == 0)
        return INFINITY;
    if (amounts->now < 0 || amounts->base < 0) // no count of events, such as a heap's change
        return fabs((double)amounts->now - (double)amounts->base) /
               amounts_change_error(amounts, profile);

    const double expected = (now + base) * factor / (1 + factor);
    const double ratio = surprise(now, expected) + surprise(base, now + base - expected);
    return sqrt(2 * MAX(ratio, 0) * (now + base) / variance);
}

double amounts_noise_limit(size_t candidates)
{
    return sqrt(2 * log(FALSE_ALARM_ODDS * (double)MAX(candidates, 1)));
}

bool amounts_have_changed(const struct amounts *amounts, const struct profile *profile,
                          double noise_limit)
{
    return amounts_change_score(amounts, profile) > noise_limit;
}
