// All that waits to be pushed, by stream. A window waits in memory as a batch of requests. If there
// is history, one that does not fit there, or that an earlier run left, waits as a gap.
//
// Whoever calls these or touches a field holds `lock`, but in making and freeing it.
#pragma once

#include "base/memory_budget.h"
#include "push/backoff.h"
#include "push/progress.h"
#include "push/requests.h"

// In requests, but for the last two. A window that was no longer in memory counts as one.
struct push_totals {
    int64_t sent;
    int64_t retries;
    int64_t dropped_rejected;
    int64_t dropped_backlog_full;
    int64_t dropped_too_old;
    int64_t backlog_bytes;
    int64_t behind_seconds;
    int64_t failing_streams;
};

// One type of one service.
struct push_stream {
    char *service;
    enum profile_kind kind;
    GQueue batches;
    GArray *gaps;
    int64_t batch_bytes;
    int64_t last_window_ms;
    bool is_sending; // the first request of the first batch, so that both must stay
    struct stream_backoff backoff;
};

struct backlog {
    GMutex lock;
    GCond changed;
    GPtrArray *streams;
    GHashTable *by_service[PROFILE_TYPE_COUNT];
    GArray *unread[PROFILE_TYPE_COUNT]; // gaps in which it is not known what services there are
    int64_t through_ms[PROFILE_TYPE_COUNT];
    bool has_history;
    int64_t max_bytes;
    struct memory_claim claim;
    struct push_totals totals;
    bool has_told_of_loss; // since it was last empty
};

static inline struct push_stream *backlog_stream_at(const struct backlog *backlog, guint index)
{
    return backlog->streams->pdata[index];
}

struct backlog *backlog_new(int64_t max_bytes, bool has_history);
void backlog_free(struct backlog *backlog);

// Takes over what an earlier run left, if any, and what history has from after it. `kinds` are on
// from `now_ms`.
void backlog_resume(struct backlog *backlog, const struct push_progress *earlier,
                    const bool kinds[PROFILE_TYPE_COUNT], int64_t now_ms);
struct push_progress *backlog_progress(const struct backlog *backlog);
struct push_totals backlog_totals(const struct backlog *backlog, int64_t now_ms);
// What waits in memory.
guint backlog_request_count(const struct backlog *backlog);

// It is added if it is new.
struct push_stream *backlog_stream(struct backlog *backlog, enum profile_kind kind,
                                   const char *service);
// Takes the batch. Call backlog_trim() after the last.
void backlog_add(struct backlog *backlog, struct push_batch *batch);
// Drops what the server would no longer take. Then it makes room, at the cost of the streams that
// fail.
void backlog_trim(struct backlog *backlog, int64_t now_ms);
// For a span that history cannot give.
void backlog_give_up(struct backlog *backlog, struct push_stream *stream, struct push_span span);

const struct push_request *backlog_begin_sending(struct push_stream *stream);
void backlog_end_sending(struct backlog *backlog, struct push_stream *stream,
                         enum delivery delivery);
