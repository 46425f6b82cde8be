#include "store/version_record.h"

#include "base/clock.h"
#include "profile/version_log.h"
#include "store/label_sets.h"

// A span's end then fits in 64 bits as nanoseconds.
#define MAX_MS (INT64_MAX / NS_PER_MS / 2)

static void *create(void)
{
    return version_log_new();
}

static void destroy(void *log)
{
    version_log_free(log);
}

static void merge(void *log, const void *later)
{
    version_log_merge(log, later);
}

static const ProtobufCMessage *encode(void *record, GPtrArray *memory)
{
    struct version_log *log = record;
    g_autoptr(GPtrArray) sets = g_ptr_array_new();
    History__Versions *message = g_new(History__Versions, 1);

    version_log_tidy(log);
    g_ptr_array_add(memory, message);
    history__versions__init(message);
    NEW_COLUMN(memory, *message, span_from_ms, log->spans->len);
    NEW_COLUMN(memory, *message, span_length_ms, log->spans->len);
    for (guint i = 0; i < log->spans->len; i++) {
        const struct version_span *span = version_log_span(log, i);

        message->span_from_ms[i] = span->from_ms;
        message->span_length_ms[i] = span->to_ms - span->from_ms;
        g_ptr_array_add(sets, (void *)span->labels);
    }
    g_ptr_array_add(memory, message->span_labels = g_new(History__LabelSets, 1));
    *message->span_labels = label_sets_encode(sets, memory);
    return &message->base;
}

static void *decode(const ProtobufCMessage *unpacked)
{
    const History__Versions *message = (const History__Versions *)unpacked;
    const History__LabelSets *sets = message->span_labels;
    const size_t count = message->n_span_from_ms;
    struct label_sets_cursor cursor = {.sets = sets};
    g_autoptr(version_log_t) log = version_log_new();

    if (count > VERSION_LOG_SPANS || message->n_span_length_ms != count || !sets ||
        sets->n_set_size != count || !label_sets_are_sound(sets) || !label_sets_are_utf8(sets))
        return NULL;
    for (size_t i = 0; i < count; i++) {
        const struct labels set = label_sets_next(&cursor);
        g_autoptr(const_labels) labels = version_labels_of(&set);
        const int64_t from_ms = message->span_from_ms[i];
        const int64_t length_ms = message->span_length_ms[i];

        if (!labels || from_ms < 0 || from_ms > MAX_MS || length_ms < 0 || length_ms > MAX_MS)
            return NULL;
        version_log_add(log, (struct version_span){labels, from_ms, from_ms + length_ms});
    }
    return g_steal_pointer(&log);
}

const struct record_type version_record_type = {
    .section = "versions",
    .message = &history__versions__descriptor,
    .create = create,
    .destroy = destroy,
    .merge = merge,
    .encode = encode,
    .decode = decode,
};
