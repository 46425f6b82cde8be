#include "profile/figure_lines.h"

#include <math.h>

// A service's sum is left out unless it is of processes that have this share of its memory.
#define LEAST_KNOWN_SHARE 0.95
// After so many new lines, those go that have ended and would not be shown.
#define PRUNING_INTERVAL 4096
#define LINE_OVERHEAD    1024 // with its labels

struct line_set {
    GHashTable *by_key;
    size_t count; // with those that were pruned
    size_t count_at_pruning;
    size_t points;
};

struct figure_lines {
    enum figure figure;
    const struct label_filter *filter;
    uint32_t window;
    struct line_set services;
    struct line_set processes;
};

// Of one service in one window.
struct service_sum {
    double amount;
    double memory;       // resident bytes times milliseconds
    double known_memory; // the same, of the processes that have the figure
    bool is_known;
};

static void line_free(void *item)
{
    struct figure_line *line = item;

    labels_unref(line->labels);
    g_array_unref(line->points);
    g_free(line);
}

static struct line_set line_set_new(void)
{
    return (struct line_set){.by_key =
                                 g_hash_table_new_full(g_str_hash, g_str_equal, g_free, line_free)};
}

struct figure_lines *figure_lines_new(enum figure figure, const struct label_filter *filter)
{
    struct figure_lines *lines = g_new(struct figure_lines, 1);

    *lines = (struct figure_lines){figure, filter, 0, line_set_new(), line_set_new()};
    return lines;
}

void figure_lines_free(struct figure_lines *lines)
{
    if (!lines)
        return;
    g_hash_table_unref(lines->services.by_key);
    g_hash_table_unref(lines->processes.by_key);
    g_free(lines);
}

static void add_point(const struct figure_lines *lines, struct line_set *set, const char *key,
                      const struct labels *labels, int64_t amount)
{
    struct figure_line *line = g_hash_table_lookup(set->by_key, key);

    if (!line) {
        line = g_new0(struct figure_line, 1);
        line->points = g_array_new(FALSE, FALSE, sizeof(struct figure_point));
        g_hash_table_insert(set->by_key, g_strdup(key), line);
        set->count++;
    }
    labels_unref(line->labels);
    line->labels = labels_ref(labels);
    g_array_append_vals(line->points, &(struct figure_point){lines->window, amount}, 1);
    set->points++;
    if (figure_types[lines->figure].is_total) {
        line->growth = line->size += (double)amount;
        return;
    }
    line->size = fmax(line->size, (double)amount);
    line->growth = line->size - (double)g_array_index(line->points, struct figure_point, 0).amount;
}

static int largest_first(const void *left, const void *right)
{
    const struct figure_line *a = *(const struct figure_line *const *)left;
    const struct figure_line *b = *(const struct figure_line *const *)right;

    return (a->size < b->size) - (a->size > b->size);
}

static int most_grown_first(const void *left, const void *right)
{
    const struct figure_line *a = *(const struct figure_line *const *)left;
    const struct figure_line *b = *(const struct figure_line *const *)right;
    const int order = (a->growth < b->growth) - (a->growth > b->growth);

    return order ? order : largest_first(left, right);
}

static struct figure_choice choose(const struct line_set *set)
{
    g_autoptr(GPtrArray) rest = g_ptr_array_new();
    GPtrArray *chosen = g_ptr_array_new();
    GHashTableIter each;

    g_hash_table_iter_init(&each, set->by_key);
    for (void *line; g_hash_table_iter_next(&each, NULL, &line);)
        g_ptr_array_add(rest, line);
    g_ptr_array_sort(rest, most_grown_first);
    while (rest->len && chosen->len < FIGURE_LINES_SHOWN / 2)
        g_ptr_array_add(chosen, g_ptr_array_remove_index(rest, 0));
    g_ptr_array_sort(rest, largest_first);
    while (rest->len && chosen->len < FIGURE_LINES_SHOWN)
        g_ptr_array_add(chosen, g_ptr_array_remove_index(rest, 0));
    g_ptr_array_sort(chosen, most_grown_first);
    return (struct figure_choice){chosen, set->count};
}

// With a process for every job, a week has hundreds of thousands.
static void prune(struct line_set *set, uint32_t window)
{
    if (set->count - set->count_at_pruning < PRUNING_INTERVAL)
        return;

    g_autoptr(GPtrArray) chosen = choose(set).lines;
    GHashTableIter each;

    set->count_at_pruning = set->count;
    g_hash_table_iter_init(&each, set->by_key);
    for (void *line; g_hash_table_iter_next(&each, NULL, &line);) {
        const GArray *points = ((const struct figure_line *)line)->points;

        if (g_array_index(points, struct figure_point, points->len - 1).window == window ||
            g_ptr_array_find(chosen, line, NULL))
            continue;
        set->points -= points->len;
        g_hash_table_iter_remove(&each);
    }
}

// A level counts for the share of the window in which its process ran, so a restart adds nothing.
static void add_to_service(GHashTable *sums, enum figure figure, const struct figure_row *row,
                           int64_t duration_ms)
{
    const char *name = labels_find(row->labels, "service");
    const char *service = name ? name : "";
    const struct figure_value value = row->values[figure];
    const double memory = (double)row->values[FIGURE_RESIDENT].amount * (double)row->seen_ms;
    struct service_sum *sum = g_hash_table_lookup(sums, service);

    if (!sum) {
        sum = g_new0(struct service_sum, 1);
        g_hash_table_insert(sums, (void *)service, sum);
    }
    sum->memory += memory;
    if (!value.known_ms)
        return;
    sum->is_known = true;
    sum->known_memory += memory;
    sum->amount += (double)value.amount *
                   (figure_types[figure].is_total ? 1 : (double)row->seen_ms / (double)duration_ms);
}

static void add_services(struct figure_lines *lines, GHashTable *sums)
{
    GHashTableIter each;

    g_hash_table_iter_init(&each, sums);
    for (void *service, *item; g_hash_table_iter_next(&each, &service, &item);) {
        const struct service_sum *sum = item;
        g_autoptr(const_labels) labels = labels_get(&(struct label){"service", service}, 1);

        if (sum->is_known && sum->known_memory >= LEAST_KNOWN_SHARE * sum->memory)
            add_point(lines, &lines->services, service, labels,
                      llround(fmin(sum->amount, (double)FIGURE_MAX_AMOUNT)));
    }
}

void figure_lines_add(struct figure_lines *lines, const struct figures *window)
{
    g_autoptr(GHashTable) sums = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);

    for (guint i = 0; i < window->rows->len; i++) {
        const struct figure_row *row = window->rows->pdata[i];
        const struct figure_value value = row->values[lines->figure];

        if (lines->filter && !label_filter_matches(lines->filter, row->labels))
            continue;
        add_to_service(sums, lines->figure, row, window->duration_ms);
        if (!value.known_ms || !labels_find(row->labels, "pid"))
            continue;

        g_autofree char *key = figure_row_key(row);
        add_point(lines, &lines->processes, key, row->labels, value.amount);
    }
    add_services(lines, sums);
    prune(&lines->services, lines->window);
    prune(&lines->processes, lines->window);
    lines->window++;
}

// An array may have room for twice its points.
size_t figure_lines_memory(const struct figure_lines *lines)
{
    return 2 * sizeof(struct figure_point) * (lines->services.points + lines->processes.points) +
           LINE_OVERHEAD * ((size_t)g_hash_table_size(lines->services.by_key) +
                            g_hash_table_size(lines->processes.by_key));
}

struct figure_choice figure_lines_of_services(const struct figure_lines *lines)
{
    return choose(&lines->services);
}

struct figure_choice figure_lines_of_processes(const struct figure_lines *lines)
{
    return choose(&lines->processes);
}
