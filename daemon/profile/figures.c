#include "profile/figures.h"

#include <math.h>

const struct figure_type figure_types[FIGURE_COUNT] = {
    [FIGURE_RESIDENT] = {"resident", "Resident memory", "bytes", false},
    [FIGURE_PRIVATE] = {"private", "Private memory", "bytes", false},
    [FIGURE_LIVE_SLOTS] = {"live_slots", "Live slots", "count", false},
    [FIGURE_GC_TIME] = {"gc_time", "GC time", "nanoseconds", .is_total = true},
};

enum figure figure_find(const char *name)
{
    enum figure figure = 0;

    while (figure < FIGURE_COUNT && g_ascii_strcasecmp(name, figure_types[figure].name) != 0)
        figure++;
    return figure;
}

static void row_free(void *item)
{
    struct figure_row *row = item;

    labels_unref(row->labels);
    g_free(row);
}

struct figures *figures_new(void)
{
    struct figures *figures = g_new(struct figures, 1);

    *figures = (struct figures){
        .rows = g_ptr_array_new_with_free_func(row_free),
        .by_process = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    return figures;
}

void figures_free(struct figures *figures)
{
    if (!figures)
        return;
    g_hash_table_unref(figures->by_process);
    g_ptr_array_unref(figures->rows);
    g_free(figures);
}

// Other labels may change while a process runs, as its title does.
char *figure_row_key(const struct figure_row *row)
{
    const char *pid = labels_find(row->labels, "pid");

    return g_strconcat(pid ? pid : "", " ", labels_find(row->labels, "service"), NULL);
}

static struct figure_value join(const struct figure_type *type, struct figure_value a,
                                struct figure_value b)
{
    if (!a.known_ms || !b.known_ms)
        return a.known_ms ? a : b;

    const int64_t known_ms = a.known_ms + b.known_ms;
    const double share_of_b = (double)b.known_ms / (double)known_ms;
    const int64_t amount =
        a.amount +
        (type->is_total ? b.amount : llround((double)(b.amount - a.amount) * share_of_b));

    return (struct figure_value){CLAMP(amount, 0, FIGURE_MAX_AMOUNT), MIN(known_ms, FIGURE_MAX_MS)};
}

void figures_add(struct figures *figures, const struct figure_row *row)
{
    g_autofree char *key = figure_row_key(row);
    struct figure_row *sum = g_hash_table_lookup(figures->by_process, key);

    if (!sum) {
        sum = g_new0(struct figure_row, 1);
        g_ptr_array_add(figures->rows, sum);
        g_hash_table_insert(figures->by_process, g_steal_pointer(&key), sum);
    }
    labels_unref(sum->labels);
    sum->labels = labels_ref(row->labels);
    sum->seen_ms = MIN(sum->seen_ms + row->seen_ms, FIGURE_MAX_MS);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        sum->values[figure] = join(&figure_types[figure], sum->values[figure], row->values[figure]);
}

void figures_merge(struct figures *figures, const struct figures *later)
{
    figures->duration_ms = MIN(figures->duration_ms + later->duration_ms, FIGURE_MAX_MS);
    for (guint i = 0; i < later->rows->len; i++)
        figures_add(figures, later->rows->pdata[i]);
}
