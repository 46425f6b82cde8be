#include "store/figure_record.h"

#include "profile/figures.h"
#include "store/label_level.h"
#include "store/label_sets.h"

#define MAX_POOLS 1000 // past these, one pool takes the other services
#define MAX_ROWS  (FIGURE_RECORD_MAX_PROCESSES + MAX_POOLS + 1)

static void *create(void)
{
    return figures_new();
}

static void destroy(void *figures)
{
    figures_free(figures);
}

static void merge(void *figures, const void *later)
{
    figures_merge(figures, later);
}

static int longest_seen_first(const void *left, const void *right)
{
    const int64_t a = (*(const struct figure_row *const *)left)->seen_ms;
    const int64_t b = (*(const struct figure_row *const *)right)->seen_ms;

    return (a < b) - (a > b);
}

static void add_to_pool(struct figures *pools, struct figure_row row)
{
    g_autoptr(const_labels) of_service = label_level_apply(LABELS_ONLY_SERVICE, row.labels);
    g_autoptr(const_labels) none = labels_get(NULL, 0);

    row.labels = of_service;

    g_autofree char *key = figure_row_key(&row);
    if (pools->rows->len >= MAX_POOLS && !g_hash_table_contains(pools->by_process, key))
        row.labels = none;
    figures_add(pools, &row);
}

static void pool_excess(struct figures *figures)
{
    g_autoptr(figures_t) kept = figures_new();
    g_autoptr(figures_t) pools = figures_new();

    g_ptr_array_sort(figures->rows, longest_seen_first);
    for (guint i = 0; i < figures->rows->len; i++) {
        const struct figure_row *row = figures->rows->pdata[i];

        if (labels_find(row->labels, "pid") && kept->rows->len < FIGURE_RECORD_MAX_PROCESSES)
            figures_add(kept, row);
        else
            add_to_pool(pools, *row);
    }
    g_hash_table_remove_all(figures->by_process);
    g_ptr_array_set_size(figures->rows, 0);
    figures_merge(figures, kept);
    figures_merge(figures, pools);
}

static History__Figures__Column *encode_column(const GPtrArray *rows, enum figure figure,
                                               GPtrArray *memory)
{
    History__Figures__Column *column = g_new(History__Figures__Column, 1);

    g_ptr_array_add(memory, column);
    history__figures__column__init(column);
    NEW_COLUMN(memory, *column, row_amount, rows->len);
    NEW_COLUMN(memory, *column, row_known_ms, rows->len);
    for (guint i = 0; i < rows->len; i++) {
        const struct figure_row *row = rows->pdata[i];

        column->row_amount[i] = row->values[figure].amount;
        column->row_known_ms[i] = row->values[figure].known_ms;
    }
    return column;
}

static const ProtobufCMessage *encode(void *record, GPtrArray *memory)
{
    struct figures *figures = record;
    const GPtrArray *rows = figures->rows;
    g_autoptr(GPtrArray) sets = g_ptr_array_new();
    History__Figures *message = g_new(History__Figures, 1);

    if (rows->len > FIGURE_RECORD_MAX_PROCESSES)
        pool_excess(figures);
    g_ptr_array_add(memory, message);
    history__figures__init(message);
    message->duration_ms = figures->duration_ms;
    NEW_COLUMN(memory, *message, row_seen_ms, rows->len);
    for (guint i = 0; i < rows->len; i++) {
        const struct figure_row *row = rows->pdata[i];

        message->row_seen_ms[i] = row->seen_ms;
        g_ptr_array_add(sets, (void *)row->labels);
    }
    g_ptr_array_add(memory, message->row_labels = g_new(History__LabelSets, 1));
    *message->row_labels = label_sets_encode(sets, memory);
    NEW_COLUMN(memory, *message, column, FIGURE_COUNT);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        message->column[figure] = encode_column(rows, figure, memory);
    return &message->base;
}

static bool are_within(const int64_t *numbers, size_t count, int64_t most)
{
    for (size_t i = 0; i < count; i++) {
        if (numbers[i] < 0 || numbers[i] > most)
            return false;
    }
    return true;
}

static bool is_sound(const History__Figures *message)
{
    const History__LabelSets *sets = message->row_labels;
    const size_t rows = message->n_row_seen_ms;

    for (size_t i = 0; i < message->n_column; i++) {
        const History__Figures__Column *column = message->column[i];

        if (column->n_row_amount != rows || column->n_row_known_ms != rows ||
            !are_within(column->row_amount, rows, FIGURE_MAX_AMOUNT) ||
            !are_within(column->row_known_ms, rows, FIGURE_MAX_MS))
            return false;
    }
    return rows <= MAX_ROWS && message->duration_ms > 0 && message->duration_ms <= FIGURE_MAX_MS &&
           are_within(message->row_seen_ms, rows, FIGURE_MAX_MS) && sets &&
           sets->n_set_size == rows && label_sets_are_sound(sets) && label_sets_are_utf8(sets);
}

static void *decode(const ProtobufCMessage *unpacked)
{
    const History__Figures *message = (const History__Figures *)unpacked;
    struct label_sets_cursor cursor = {.sets = message->row_labels};

    if (!is_sound(message))
        return NULL;

    struct figures *figures = figures_new();
    figures->duration_ms = message->duration_ms;
    for (size_t i = 0; i < message->n_row_seen_ms; i++) {
        const struct labels set = label_sets_next(&cursor);
        g_autoptr(const_labels) labels = labels_get(set.items, set.count);
        struct figure_row row = {.labels = labels, .seen_ms = message->row_seen_ms[i]};

        for (size_t j = 0; j < MIN(message->n_column, FIGURE_COUNT); j++)
            row.values[j] = (struct figure_value){message->column[j]->row_amount[i],
                                                  message->column[j]->row_known_ms[i]};
        figures_add(figures, &row);
    }
    return figures;
}

const struct record_type figure_record_type = {
    .section = "figures",
    .message = &history__figures__descriptor,
    .create = create,
    .destroy = destroy,
    .merge = merge,
    .encode = encode,
    .decode = decode,
};
