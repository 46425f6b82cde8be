#include "profile/changes.h"

#include <math.h>
#include <stdlib.h>

#define MAX_CAUSES   10
#define MAX_WRAPPERS 20
// A method wraps old work if its callee has this much of its change, and few other callers.
#define MOVED_PART       0.3
#define SOLE_CALLER_PART 0.5
// The app's method wins over a gem's that changed much alike, such as the one that it calls.
#define APP_BONUS 1.3
// Likewise any method wins over a block or over `Array#each`, whose names say little.
#define NAMELESS_MALUS 0.8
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
    const bool is_nameless =
        g_str_has_prefix(rank->name, "block ") || g_str_equal(rank->file, FRAME_C_FILE);

    return sureness * change / size * (rank->is_app ? APP_BONUS : 1) *
           (is_nameless ? NAMELESS_MALUS : 1);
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
                                     double whole, GHashTable *wrappers)
{
    const double noise_limit = amounts_noise_limit(ranking->ranks->len);
    const struct rank *best = NULL;
    double best_score = 0;

    for (guint i = 0; i < ranking->ranks->len; i++) {
        const struct rank *rank = rank_at(ranking, i);

        if (!is_code(rank) || g_hash_table_contains(wrappers, rank->subject) ||
            !amounts_have_changed(&rank->total, profile, noise_limit))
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

static int64_t signed_change(const struct rank *rank)
{
    return rank->total.now - rank->total.base;
}

// A new middleware, or a prepended method, seems to be all change. Without its stacks, though, what
// it calls seems to have gone. `rest` is `before` without those stacks.
static bool wraps_old_work(const struct rank *cause, const struct ranking *before,
                           const struct ranking *rest, const struct profile *profile)
{
    const double noise_limit = amounts_noise_limit(rest->ranks->len);
    const int sign = signed_change(cause) > 0 ? 1 : -1;
    const double least = MOVED_PART * (double)change_of(&cause->total);
    g_autoptr(GHashTable) earlier = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < before->ranks->len; i++)
        g_hash_table_insert(earlier, rank_at(before, i)->subject, rank_at(before, i));
    for (guint i = 0; i < rest->ranks->len; i++) {
        const struct rank *rank = rank_at(rest, i);
        const struct rank *was = g_hash_table_lookup(earlier, rank->subject);
        const double lack = -sign * (double)signed_change(rank);

        if (rank->depth > cause->depth && lack >= least &&
            lack >= SOLE_CALLER_PART * size_of(&rank->total) &&
            lack + sign * (double)signed_change(was) >= least &&
            amounts_have_changed(&rank->total, profile, noise_limit))
            return true;
    }
    return false;
}

static struct causes find_causes(struct ranker *ranker, const struct profile *profile, double whole)
{
    g_autoptr(GHashTable) wrappers = g_hash_table_new(NULL, NULL);
    g_auto(ranking_t) ranking = ranking_make(ranker, NULL);
    struct causes causes = {0};

    for (const struct rank *cause; causes.count < MAX_CAUSES &&
                                   g_hash_table_size(wrappers) < MAX_WRAPPERS &&
                                   (cause = find_cause(&ranking, profile, whole, wrappers));) {
        rank_set_excluded(cause, true);

        struct ranking rest = ranking_make(ranker, NULL);
        if (wraps_old_work(cause, &ranking, &rest, profile)) {
            rank_set_excluded(cause, false);
            g_hash_table_add(wrappers, cause->subject);
            ranking_clear(&rest);
            continue;
        }
        causes.items[causes.count++] = (struct cause){cause->subject, change_of(&cause->total)};
        ranking_clear(&ranking);
        ranking = rest;
    }
    return causes;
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
    struct causes causes = find_causes(ranker, profile, size_of(&ranking->sum));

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
