#include "profile/changes.h"

#include <math.h>
#include <stdlib.h>

#define MAX_CAUSES 10
// The app's method wins over a gem's that changed much alike, such as the one that it calls.
#define APP_BONUS 1.3
// Exact amounts have no error to go by, and are weighed as if they had so many samples.
#define EXACT_SAMPLES 10000

struct cause {
    const void *subject;
    int64_t change; // without that of the causes found before it
};

struct causes {
    struct cause items[MAX_CAUSES];
    guint count;
};

static struct rank *rank_at(const struct ranking *ranking, guint index)
{
    return &g_array_index(ranking->ranks, struct rank, index);
}

static int64_t change_of(const struct amounts *amounts)
{
    return llabs(amounts->now - amounts->base);
}

static double size_of(const struct amounts *amounts)
{
    return fabs((double)amounts->now) + fabs((double)amounts->base);
}

// How sure the change is, times the part of the method's time that it makes up.
static double score_of(const struct rank *rank, const struct profile *profile, double whole)
{
    const double change = (double)change_of(&rank->total);
    const double size = size_of(&rank->total);
    const double score = amounts_change_score(&rank->total, profile);
    const double sureness =
        isinf(score) ? change * change / (size * whole / EXACT_SAMPLES) : score * score;

    return sureness * change / size * (rank->is_app ? APP_BONUS : 1);
}

// Among methods with the same stacks: the outermost of new or removed code, else the innermost.
static bool is_more_telling(const struct rank *rank, const struct rank *other)
{
    return rank->total.now && rank->total.base ? rank->depth > other->depth
                                               : rank->depth < other->depth;
}

// These change with how well each side was measured.
static bool is_code(const struct rank *rank)
{
    return !g_str_equal(rank->name, FRAME_NOT_OBSERVED) &&
           !g_str_equal(rank->name, FRAME_TRUNCATED);
}

static const struct rank *find_cause(const struct ranking *ranking, const struct profile *profile,
                                     double whole)
{
    const double noise_limit = amounts_noise_limit(ranking->ranks->len);
    const struct rank *best = NULL;
    double best_score = 0;

    for (guint i = 0; i < ranking->ranks->len; i++) {
        const struct rank *rank = rank_at(ranking, i);

        if (!is_code(rank) || !amounts_have_changed(&rank->total, profile, noise_limit))
            continue;

        const double score = score_of(rank, profile, whole);
        const bool is_tie = fabs(score - best_score) <= 1e-9 * score;
        if (!best || (is_tie ? is_more_telling(rank, best) : score > best_score)) {
            best = rank;
            best_score = score;
        }
    }
    return best;
}

// -1 if it is no cause.
static int64_t change_caused(const struct causes *causes, const struct rank *rank)
{
    for (guint i = 0; i < causes->count; i++) {
        if (causes->items[i].subject == rank->subject)
            return causes->items[i].change;
    }
    return -1;
}

static int causes_first(const void *left, const void *right, void *causes)
{
    const int64_t a = change_caused(causes, left);
    const int64_t b = change_caused(causes, right);

    return (a < b) - (a > b);
}

static int noise_last(const void *left, const void *right)
{
    return ((const struct rank *)left)->is_noise - ((const struct rank *)right)->is_noise;
}

void changes_set_noise_apart(struct ranking *ranking, const struct profile *profile, bool by_total)
{
    const double noise_limit = amounts_noise_limit(ranking->ranks->len);

    for (guint i = 0; i < ranking->ranks->len; i++) {
        struct rank *rank = rank_at(ranking, i);

        rank->is_noise =
            !amounts_have_changed(by_total ? &rank->total : &rank->self, profile, noise_limit);
    }
    g_array_sort(ranking->ranks, noise_last);
}

guint changes_put_causes_first(struct ranking *ranking, struct ranker *ranker,
                               const struct profile *profile)
{
    const double noise_limit = amounts_noise_limit(ranking->ranks->len);
    const double whole = size_of(&ranking->sum);
    struct causes causes = {0};

    while (causes.count < MAX_CAUSES) {
        g_auto(ranking_t) rest = ranking_make(ranker, NULL);
        const struct rank *cause = find_cause(&rest, profile, whole);

        if (!cause)
            break;
        causes.items[causes.count++] = (struct cause){cause->subject, change_of(&cause->total)};
        rank_exclude(cause);
    }
    // The sorts are stable. Those that changed in themselves come before their mere callers.
    changes_set_noise_apart(ranking, profile, false);
    for (guint i = 0; i < ranking->ranks->len; i++) {
        struct rank *rank = rank_at(ranking, i);

        rank->is_noise &= !amounts_have_changed(&rank->total, profile, noise_limit) &&
                          change_caused(&causes, rank) < 0;
    }
    g_array_sort(ranking->ranks, noise_last);
    g_array_sort_with_data(ranking->ranks, causes_first, &causes);
    return causes.count;
}
