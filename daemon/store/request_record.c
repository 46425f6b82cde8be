// The section "requests".
#include "store/request_record.h"
#include "profile/latencies.h"
#include "profile/request_log.h"
#include "store/label_level.h"
#include "store/label_sets.h"

// Past these, a file's rows give up labels, as a profile's do.
#define COMFORTABLE_ROWS 2000
#define SUM_NUMBERS      6
#define MAX_NUMBER       1e18

void *request_record_create(void)
{
    return request_log_new();
}

void request_record_destroy(void *log)
{
    request_log_free(log);
}

static void reduce_labels(struct request_log *log, guint limit)
{
    for (enum label_level level = LABELS_NO_PROCESS;
         g_hash_table_size(log->rows) > limit && level <= LABELS_NO_INSTANCE; level++) {
        g_autoptr(request_log_t) reduced = request_log_new();
        GHashTableIter rows;
        void *row;

        for (g_hash_table_iter_init(&rows, log->rows); g_hash_table_iter_next(&rows, NULL, &row);) {
            g_autoptr(const_labels) labels =
                label_level_apply(level, ((const struct endpoint_row *)row)->labels);

            request_log_add_row(reduced, labels, row);
        }

        GHashTable *old = log->rows;
        log->rows = reduced->rows;
        reduced->rows = old;
        log->lacks_processes = true;
    }
}

void request_record_merge(void *log, const void *later)
{
    reduce_labels(log, REQUEST_LOG_ROWS / 2);
    request_log_merge(log, later);
}

static History__Requests__Row *encode_row(const struct endpoint_row *row, GPtrArray *memory)
{
    const double sums[SUM_NUMBERS] = {row->time_ns.amount, row->time_ns.count, row->cpu_ns.amount,
                                      row->cpu_ns.count,   row->waits.amount,  row->waits.count};
    History__Requests__Row message = HISTORY__REQUESTS__ROW__INIT;

    message.count = row->count;
    message.is_uncounted = row->is_uncounted;
    message.max_ns = row->max_ns;
    message.n_sum = SUM_NUMBERS;
    message.sum = kept_copy(memory, sums, sizeof(sums));
    NEW_COLUMN(memory, message, bucket_index, row->latencies->len);
    NEW_COLUMN(memory, message, bucket_count, row->latencies->len);
    for (guint i = 0; i < row->latencies->len; i++) {
        const struct latency_bucket *bucket =
            &g_array_index(row->latencies, struct latency_bucket, i);

        message.bucket_index[i] = bucket->index;
        message.bucket_count[i] = (float)bucket->count;
    }
    return kept_copy(memory, &message, sizeof(message));
}

static History__Requests__Slow *encode_slow(struct kept_request *kept, GPtrArray *memory)
{
    const struct slow_request *request = kept->request;
    History__Requests__Slow message = HISTORY__REQUESTS__SLOW__INIT;

    message.id = request->id;
    message.start_ns = request->start_ns;
    message.duration_ns = request->duration_ns;
    message.may_be_older = request->may_be_older;
    message.n_state_ns = THREAD_STATE_COUNT;
    message.state_ns = kept->states_ns;
    message.gvl_holder = kept->gvl_holder;
    NEW_COLUMN(memory, message, wait, MIN(request->waits->len, REQUEST_LOG_WAITS));
    for (size_t i = 0; i < message.n_wait; i++) {
        const struct request_wait *wait = &g_array_index(request->waits, struct request_wait, i);
        History__Requests__Wait encoded = HISTORY__REQUESTS__WAIT__INIT;

        encoded.peer = wait->peer;
        encoded.place = wait->place;
        encoded.count = wait->count;
        encoded.time_ns = wait->time_ns;
        message.wait[i] = kept_copy(memory, &encoded, sizeof(encoded));
    }
    return kept_copy(memory, &message, sizeof(message));
}

static const ProtobufCMessage *encode(void *record, GPtrArray *memory)
{
    struct request_log *log = record;
    g_autoptr(GPtrArray) sets = g_ptr_array_new();
    History__Requests message = HISTORY__REQUESTS__INIT;
    GHashTableIter rows;
    void *row;

    reduce_labels(log, COMFORTABLE_ROWS);
    request_log_trim_slow(log, REQUEST_LOG_SLOW, REQUEST_LOG_SLOW_EACH);
    message.duration_ms = log->duration_ms;
    message.lacks_processes = log->lacks_processes;
    NEW_COLUMN(memory, message, row, g_hash_table_size(log->rows));
    for (g_hash_table_iter_init(&rows, log->rows); g_hash_table_iter_next(&rows, NULL, &row);) {
        message.row[sets->len] = encode_row(row, memory);
        g_ptr_array_add(sets, (void *)((const struct endpoint_row *)row)->labels);
    }
    NEW_COLUMN(memory, message, slow, log->slow->len);
    for (guint i = 0; i < log->slow->len; i++) {
        struct kept_request *kept = log->slow->pdata[i];

        message.slow[i] = encode_slow(kept, memory);
        g_ptr_array_add(sets, (void *)kept->request->labels);
    }

    const History__LabelSets labels = label_sets_encode(sets, memory);
    message.labels = kept_copy(memory, &labels, sizeof(labels));
    return kept_copy(memory, &message, sizeof(message));
}

static bool is_amount(double number)
{
    return number >= 0 && number <= MAX_NUMBER;
}

static bool add_row(struct request_log *log, const struct labels *labels,
                    const History__Requests__Row *message)
{
    g_autoptr(GArray) latencies = latencies_new();
    const double *sum = message->sum;
    bool is_sound = message->n_sum >= SUM_NUMBERS && is_amount(message->count) &&
                    is_amount((double)message->max_ns) &&
                    message->n_bucket_index == message->n_bucket_count &&
                    message->n_bucket_index <= LATENCY_BUCKETS;

    for (size_t i = 0; is_sound && i < SUM_NUMBERS; i++)
        is_sound = is_amount(sum[i]) && (i % 2 == 0 || sum[i] == 0 || sum[i] > 1 / MAX_NUMBER);
    for (size_t i = 0; is_sound && i < message->n_bucket_index; i++) {
        is_sound =
            message->bucket_index[i] < LATENCY_BUCKETS && is_amount(message->bucket_count[i]);
        latencies_add_bucket(
            latencies, (struct latency_bucket){message->bucket_index[i], message->bucket_count[i]});
    }
    if (is_sound)
        request_log_add_row(log, labels,
                            &(struct endpoint_row){labels,
                                                   message->count,
                                                   message->is_uncounted,
                                                   message->max_ns,
                                                   {sum[0], sum[1]},
                                                   {sum[2], sum[3]},
                                                   {sum[4], sum[5]},
                                                   latencies});
    return is_sound;
}

// NULL for none.
static char *text_of(const char *text)
{
    return text && *text ? g_utf8_make_valid(text, -1) : NULL;
}

static bool add_slow(struct request_log *log, const struct labels *labels,
                     const History__Requests__Slow *message)
{
    g_autoptr(slow_request_t) request = slow_request_new();
    g_autofree char *holder = text_of(message->gvl_holder);
    struct kept_request kept = {.request = request, .gvl_holder = holder};

    request->id = message->id;
    request->labels = labels_ref(labels);
    request->start_ns = message->start_ns;
    request->duration_ns = message->duration_ns;
    request->may_be_older = message->may_be_older;
    for (size_t i = 0; i < MIN(message->n_state_ns, THREAD_STATE_COUNT); i++)
        kept.states_ns[i] = message->state_ns[i];
    for (size_t i = 0; i < MIN(message->n_wait, REQUEST_LOG_WAITS); i++) {
        const History__Requests__Wait *wait = message->wait[i];

        g_array_append_vals(request->waits,
                            &(struct request_wait){text_of(wait->peer), text_of(wait->place),
                                                   wait->count, wait->time_ns},
                            1);
    }
    request_log_add_kept(log, &kept);
    return message->start_ns >= 0 && message->duration_ns > 0;
}

static void *decode(const ProtobufCMessage *unpacked)
{
    const History__Requests *message = (const History__Requests *)unpacked;
    struct label_sets_cursor cursor = {.sets = message->labels};
    g_autoptr(request_log_t) log = request_log_new();
    bool is_sound = message->labels && message->n_row <= REQUEST_LOG_ROWS + 1 &&
                    message->n_slow <= REQUEST_LOG_SLOW && message->duration_ms > 0 &&
                    message->duration_ms <= INT32_MAX &&
                    message->labels->n_set_size == message->n_row + message->n_slow &&
                    label_sets_are_sound(message->labels) && label_sets_are_utf8(message->labels);

    for (size_t i = 0; is_sound && i < message->n_row + message->n_slow; i++) {
        const struct labels set = label_sets_next(&cursor);
        g_autoptr(const_labels) labels = labels_get(set.items, set.count);

        is_sound = i < message->n_row ? add_row(log, labels, message->row[i])
                                      : add_slow(log, labels, message->slow[i - message->n_row]);
    }
    log->duration_ms = message->duration_ms;
    log->lacks_processes = message->lacks_processes;
    return is_sound ? g_steal_pointer(&log) : NULL;
}

const struct record_type request_record_type = {
    .section = "requests",
    .message = &history__requests__descriptor,
    .create = request_record_create,
    .destroy = request_record_destroy,
    .merge = request_record_merge,
    .encode = encode,
    .decode = decode,
};
