// Most of a busy node's samples have a stack of their own, so cutting off the rare leaves would cut
// nearly all. Instead, light samples that have the same labels and similar stacks are gathered in
// runs, and one of each run, drawn by weight, stands for it. That is sampling at a lower rate:
// stacks stay whole, and the errors of one scrape cancel in the sum of many.
#include "push/scrape.h"

#include <math.h>
#include <stdlib.h>

#include "format/encoders.h"
#include "format/gzip.h"
#include "push/rows.h"
#include "push/server_limits.h"

#define SEARCH_STEPS 40

// A scraper's store makes a series of each set of labels.
static const char *const never_scraped[] = {"pid", "process", "thread", NULL};

// In the order in which they are given up.
static const char *const *const spare_labels[] = {
    (const char *const[]){"gvl_holder", "feature", NULL},
    (const char *const[]){"container_id", "pod", NULL},
    (const char *const[]){"endpoint", NULL},
    (const char *const[]){"class", "unit", "container", "namespace", "ruby", "jit", NULL},
    (const char *const[]){"service", NULL},
};

struct placed_row {
    const struct profile_row *row;
    uint32_t place; // of its stack, in a walk of the tree that visits callees together
};

static guint count_label_sets(const struct profile *profile)
{
    g_autoptr(GHashTable) sets = g_hash_table_new(NULL, NULL);

    for (size_t i = 0; i < profile_row_count(profile); i++)
        g_hash_table_add(sets, (void *)profile_row(profile, i)->labels);
    return g_hash_table_size(sets);
}

static bool has_label(const struct profile *profile, const char *key)
{
    for (size_t i = 0; i < profile_row_count(profile); i++) {
        if (labels_find(profile_row(profile, i)->labels, key))
            return true;
    }
    return false;
}

static void limit_label_sets(struct profile *profile, size_t most)
{
    for (size_t i = 0; i < G_N_ELEMENTS(spare_labels) && count_label_sets(profile) > most; i++) {
        for (const char *const *key = spare_labels[i]; *key; key++) {
            if (has_label(profile, *key))
                profile_add_comment(profile, "to fit a scraper's limits, the label %s is left out",
                                    *key);
        }
        profile_drop_labels(profile, spare_labels[i]);
    }
}

// A parent's id is lower than its children's, so two passes do it.
static uint32_t *place_stacks(const struct stack_tree *stacks)
{
    const struct stack_node *nodes = stack_tree_nodes(stacks);
    const uint32_t count = stack_tree_size(stacks);
    g_autofree uint32_t *below = g_new0(uint32_t, count);
    g_autofree uint32_t *taken = g_new0(uint32_t, count);
    uint32_t *places = g_new0(uint32_t, count);

    for (uint32_t id = count - 1; id > 0; id--)
        below[nodes[id].parent] += below[id] + 1;
    for (uint32_t id = 1; id < count; id++) {
        places[id] = places[nodes[id].parent] + 1 + taken[nodes[id].parent];
        taken[nodes[id].parent] += below[id] + 1;
    }
    return places;
}

// Only rows for which this gives 0 may be in one run.
static int compare_groups(const struct profile_row *a, const struct profile_row *b)
{
    if (a->labels != b->labels)
        return (uintptr_t)a->labels < (uintptr_t)b->labels ? -1 : 1;
    return a->is_estimate - b->is_estimate;
}

static int compare_rows(const void *left, const void *right)
{
    const struct placed_row *a = left, *b = right;
    const int order = compare_groups(a->row, b->row);

    return order ? order : (a->place > b->place) - (a->place < b->place);
}

static GArray *order_rows(const struct profile *profile)
{
    g_autofree uint32_t *places = place_stacks(profile_stacks(profile));
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct placed_row));

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct placed_row placed = {profile_row(profile, i),
                                          places[profile_row(profile, i)->stack]};
        g_array_append_val(rows, placed);
    }
    g_array_sort(rows, compare_rows);
    return rows;
}

static const struct profile_row *row_at(const GArray *rows, guint index)
{
    return g_array_index(rows, struct placed_row, index).row;
}

// A base's rows are negative.
static double mass(const struct profile_row *row)
{
    return fabs((double)row->weight);
}

// A row that is heavier than a run may be is a run by itself, and stays as it is.
static guint end_of_run(const GArray *rows, guint start, double most)
{
    double sum = mass(row_at(rows, start));
    guint end = start + 1;

    for (; end < rows->len && compare_groups(row_at(rows, start), row_at(rows, end)) == 0; end++) {
        sum += mass(row_at(rows, end));
        if (sum > most)
            break;
    }
    return end;
}

// The least mass of a run that leaves at most so many.
static double find_run_mass(const GArray *rows, double all, size_t most_runs)
{
    double low = 0, high = all;

    for (int step = 0; step < SEARCH_STEPS; step++) {
        const double middle = (low + high) / 2;
        size_t runs = 0;

        for (guint start = 0; start < rows->len; start = end_of_run(rows, start, middle))
            runs++;
        *(runs > most_runs ? &low : &high) = middle;
    }
    return high;
}

static struct profile_row draw_from_run(const GArray *rows, guint start, guint end)
{
    struct profile_row drawn = *row_at(rows, start);
    double sum = mass(&drawn);

    for (guint i = start + 1; i < end; i++) {
        const struct profile_row *row = row_at(rows, i);

        sum += mass(row);
        if (g_random_double() * sum < mass(row))
            drawn.stack = row->stack;
        drawn.count += row->count;
        drawn.weight += row->weight;
        drawn.observations += row->observations;
    }
    return drawn;
}

static struct profile *thin(const struct profile *profile, size_t most_rows)
{
    g_autoptr(GArray) rows = order_rows(profile);
    const double run_mass = find_run_mass(rows, profile_magnitude(profile), most_rows);
    const GPtrArray *comments = profile_comments(profile);
    struct profile *thinned = profile_new(profile_header(profile));

    for (guint start = 0, end; start < rows->len; start = end) {
        end = end_of_run(rows, start, run_mass);

        const struct profile_row drawn = draw_from_run(rows, start, end);
        push_row_copy(thinned, profile, &drawn);
    }
    if (profile_row_count(thinned) < rows->len)
        profile_add_comment(thinned,
                            "to fit a scraper's limits, %zu stacks that were drawn at random stand "
                            "for all %u; totals are exact, and /profile has every stack",
                            profile_row_count(thinned), rows->len);
    for (guint i = 0; i < comments->len; i++)
        profile_add_comment(thinned, "%s", (const char *)comments->pdata[i]);
    if (profile_is_comparison(profile))
        profile_mark_comparison(thinned);
    return thinned;
}

// How many rows like its own would fit: all of them, if it does.
static size_t count_fitting_rows(const struct profile *profile)
{
    const size_t rows = profile_row_count(profile);

    if (rows > PYROSCOPE_MAX_SAMPLES)
        return PYROSCOPE_MAX_SAMPLES;

    g_autoptr(GBytes) pprof =
        pprof_encode(profile, &(struct format_options){.audience = AUDIENCE_SCRAPER});
    const double share = PYROSCOPE_MAX_SIZE / (double)gzip_expanded_size(pprof);
    // A tenth less than in proportion, since the names hardly shrink.
    return share >= 1 ? rows : (size_t)(0.9 * share * (double)rows);
}

struct profile *scrape_fit(struct profile *profile)
{
    struct profile *thinned = NULL;

    profile_drop_labels(profile, never_scraped);
    limit_label_sets(profile, PYROSCOPE_MAX_LABEL_SETS);
    for (size_t most = profile_row_count(profile); most > 1;) {
        const struct profile *latest = thinned ? thinned : profile;
        const size_t fitting = count_fitting_rows(latest);

        if (fitting == profile_row_count(latest))
            break;
        most = CLAMP(fitting, 1, most * 9 / 10);
        // Each set keeps a row, however light it is, and those must not crowd out the rest.
        limit_label_sets(profile, most / 2);
        profile_free(thinned);
        thinned = thin(profile, most);
    }
    if (thinned)
        profile_free(profile);
    return thinned ? thinned : profile;
}
