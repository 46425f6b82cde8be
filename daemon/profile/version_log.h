// When each version of each service ran.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "profile/labels.h"

#define VERSION_LOG_SPANS 16384 // past these, the shortest go

// A time throughout which some process had these labels.
struct version_span {
    const struct labels *labels; // as version_labels_of() gives them
    int64_t from_ms;
    int64_t to_ms;
};

struct version_log {
    GArray *spans;
};

// A new reference to those of a process's labels that say what was deployed where. NULL if it has
// no version or no service.
const struct labels *version_labels_of(const struct labels *process);
bool version_labels_include(const char *key);

struct version_log *version_log_new(void);
// NULL-safe.
void version_log_free(struct version_log *log);
// It takes a reference of its own, and ignores an empty span.
void version_log_add(struct version_log *log, struct version_span span);
void version_log_merge(struct version_log *log, const struct version_log *other);
// Joins the spans with equal labels that touch, and leaves all in the order of their starts.
void version_log_tidy(struct version_log *log);
// The time in which any of them ran. The log must be tidy.
int64_t version_log_time_ms(const struct version_log *log);

static inline const struct version_span *version_log_span(const struct version_log *log,
                                                          guint index)
{
    return &g_array_index(log->spans, struct version_span, index);
}

typedef struct version_log version_log_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(version_log_t, version_log_free)
