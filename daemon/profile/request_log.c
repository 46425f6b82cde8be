#include "profile/request_log.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "profile/latencies.h"

#define ID_DIGITS 16

struct ranked {
    struct kept_request *kept;
    guint rank; // within its endpoint
};

static void free_row(void *item)
{
    struct endpoint_row *row = item;

    labels_unref(row->labels);
    g_array_unref(row->latencies);
    g_free(row);
}

static void free_kept(void *item)
{
    struct kept_request *kept = item;

    slow_request_unref(kept->request);
    g_free(kept->gvl_holder);
    g_free(kept);
}

struct request_log *request_log_new(void)
{
    struct request_log *log = g_new(struct request_log, 1);

    *log = (struct request_log){.rows = g_hash_table_new_full(NULL, NULL, NULL, free_row),
                                .slow = g_ptr_array_new_with_free_func(free_kept)};
    return log;
}

void request_log_free(struct request_log *log)
{
    if (!log)
        return;
    g_hash_table_unref(log->rows);
    g_ptr_array_unref(log->slow);
    g_free(log);
}

static struct endpoint_row *row_for(struct request_log *log, const struct labels *labels)
{
    struct endpoint_row *row = g_hash_table_lookup(log->rows, labels);

    if (row)
        return row;

    g_autoptr(const_labels) own =
        g_hash_table_size(log->rows) < REQUEST_LOG_ROWS
            ? labels_ref(labels)
            : labels_get(&(struct label){"endpoint", REQUEST_OTHER_ENDPOINTS}, 1);
    log->lacks_processes |= own != labels;
    row = g_hash_table_lookup(log->rows, own);
    if (row)
        return row;
    row = g_new(struct endpoint_row, 1);
    *row = (struct endpoint_row){.labels = labels_ref(own), .latencies = latencies_new()};
    g_hash_table_insert(log->rows, (void *)own, row);
    return row;
}

static void add_sum(struct request_sum *sum, struct request_sum more)
{
    sum->amount += more.amount;
    sum->count += more.count;
}

static struct request_sum sum_of(int64_t amount, double count)
{
    return amount == REQUEST_UNKNOWN ? (struct request_sum){0}
                                     : (struct request_sum){(double)amount * count, count};
}

void request_log_add(struct request_log *log, const struct sample *sample)
{
    const struct request_end *end = sample->request;
    g_autoptr(const_labels) labels = labels_with(sample->labels, "thread", NULL);
    struct endpoint_row *row = row_for(log, labels);

    row->count += end->count;
    row->is_uncounted |= end->is_uncounted;
    row->max_ns = MAX(row->max_ns, end->duration_ns);
    add_sum(&row->time_ns, sum_of(end->duration_ns, end->count));
    add_sum(&row->cpu_ns, sum_of(end->cpu_ns, end->count));
    add_sum(&row->waits, sum_of(end->waits, end->count));
    if (end->duration_ns != REQUEST_UNKNOWN)
        latencies_add(row->latencies, end->duration_ns, end->count);
    if (end->slow)
        request_log_add_slow(log, end->slow);
    if (log->slow->len > 2 * REQUEST_LOG_SLOW)
        request_log_trim_slow(log, REQUEST_LOG_SLOW, REQUEST_LOG_SLOW_EACH);
}

void request_log_add_row(struct request_log *log, const struct labels *labels,
                         const struct endpoint_row *row)
{
    struct endpoint_row *sum = row_for(log, labels);

    sum->count += row->count;
    sum->is_uncounted |= row->is_uncounted;
    sum->max_ns = MAX(sum->max_ns, row->max_ns);
    add_sum(&sum->time_ns, row->time_ns);
    add_sum(&sum->cpu_ns, row->cpu_ns);
    add_sum(&sum->waits, row->waits);
    for (guint i = 0; i < row->latencies->len; i++)
        latencies_add_bucket(sum->latencies,
                             g_array_index(row->latencies, struct latency_bucket, i));
}

static const char *main_gvl_holder(const struct profile *profile)
{
    g_autoptr(GHashTable) times = g_hash_table_new(g_str_hash, g_str_equal);
    const char *longest = NULL;
    gsize longest_ns = 0;

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const char *holder = labels_find(profile_row(profile, i)->labels, "gvl_holder");
        if (!holder)
            continue;

        const gsize time_ns = GPOINTER_TO_SIZE(g_hash_table_lookup(times, holder)) +
                              (gsize)profile_row(profile, i)->weight;
        g_hash_table_insert(times, (void *)holder, GSIZE_TO_POINTER(time_ns));
        longest = time_ns > longest_ns ? holder : longest;
        longest_ns = MAX(longest_ns, time_ns);
    }
    return longest;
}

void request_log_add_slow(struct request_log *log, struct slow_request *request)
{
    const struct profile *profile = request->profile;
    struct kept_request kept = {.request = request, .gvl_holder = (char *)main_gvl_holder(profile)};

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);

        for (enum thread_state state = 0; state < THREAD_STATE_COUNT; state++) {
            if (g_strcmp0(labels_find(row->labels, "state"), thread_state_name(state)) == 0)
                kept.states_ns[state] += row->weight;
        }
    }
    request_log_add_kept(log, &kept);
}

void request_log_add_kept(struct request_log *log, const struct kept_request *kept)
{
    struct kept_request *copy = g_memdup2(kept, sizeof(*kept));

    slow_request_ref(copy->request);
    copy->gvl_holder = g_strdup(kept->gvl_holder);
    g_ptr_array_add(log->slow, copy);
}

void request_log_merge(struct request_log *log, const struct request_log *other)
{
    GHashTableIter rows;
    void *row;

    log->duration_ms += other->duration_ms;
    log->lacks_processes |= other->lacks_processes;
    for (g_hash_table_iter_init(&rows, other->rows); g_hash_table_iter_next(&rows, NULL, &row);)
        request_log_add_row(log, ((const struct endpoint_row *)row)->labels, row);
    for (guint i = 0; i < other->slow->len; i++)
        request_log_add_kept(log, other->slow->pdata[i]);
    request_log_trim_slow(log, REQUEST_LOG_SLOW, REQUEST_LOG_SLOW_EACH);
}

// Ties are broken too, so that two logs of the same requests keep the same ones.
static int slowest_first(const void *left, const void *right)
{
    const struct slow_request *a = (*(const struct kept_request *const *)left)->request;
    const struct slow_request *b = (*(const struct kept_request *const *)right)->request;

    return a->duration_ns != b->duration_ns ? (a->duration_ns < b->duration_ns ? 1 : -1)
                                            : (a->id > b->id) - (a->id < b->id);
}

static int best_rank_first(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;

    return a->rank != b->rank ? (a->rank > b->rank ? 1 : -1) : slowest_first(&a->kept, &b->kept);
}

void request_log_trim_slow(struct request_log *log, guint limit, guint limit_each)
{
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct ranked));
    gsize count;

    g_ptr_array_sort(log->slow, slowest_first);

    g_autofree struct kept_request **slow =
        (struct kept_request **)g_ptr_array_steal(log->slow, &count);
    for (gsize i = 0; i < count; i++) {
        const char *service = labels_find(slow[i]->request->labels, "service");
        char *key = g_strconcat(service ? service : "", "\n",
                                labels_find(slow[i]->request->labels, "endpoint"), NULL);
        const struct ranked ranked = {slow[i], GPOINTER_TO_UINT(g_hash_table_lookup(counts, key))};

        g_hash_table_insert(counts, key, GUINT_TO_POINTER(ranked.rank + 1));
        g_array_append_val(all, ranked);
    }
    g_array_sort(all, best_rank_first);
    for (guint i = 0; i < all->len; i++) {
        const struct ranked *ranked = &g_array_index(all, struct ranked, i);

        if (i < limit && ranked->rank < limit_each)
            g_ptr_array_add(log->slow, ranked->kept);
        else
            free_kept(ranked->kept);
    }
    g_ptr_array_sort(log->slow, slowest_first);
}

static bool is_of_requests(const char *key)
{
    return !profile_types_have_label(key) || g_str_equal(key, "endpoint");
}

struct label_filter *request_filter_of(const struct label_filter *filter)
{
    return label_filter_find(filter, "thread") ? NULL : label_filter_select(filter, is_of_requests);
}

char *slow_request_id(const struct slow_request *request)
{
    return g_strdup_printf("%08" PRIx32 "%08" PRIx32, (uint32_t)(request->start_ns / NS_PER_SECOND),
                           request->id);
}

int64_t slow_request_id_start(const char *id)
{
    guint64 number;

    return strlen(id) == ID_DIGITS &&
                   g_ascii_string_to_unsigned(id, 16, 0, G_MAXUINT64, &number, NULL)
               ? (int64_t)(number >> 32)
               : -1;
}
