// What `serve` does unasked: the types that stay on, their history, and pushing them.
#pragma once

#include "collect/coverage_watch.h"
#include "collect/memory_meter.h"
#include "push/pusher.h"
#include "sampler/sampler.h"
#include "store/history.h"

#define ALWAYS_DEFAULT_DIRECTORY "/var/lib/rbloupe"

// As typed.
typedef struct always_flags {
    char **types;
    gboolean has_no_history;
    gboolean has_no_requests;
    gboolean has_no_coverage;
    char *directory;
    char *retention;
    char *max_disk;
    struct push_settings push;
} always_flags_t;

void always_flags_clear(struct always_flags *flags);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(always_flags_t, always_flags_clear)

struct always;

// It only checks the flags, and fails with ERROR_USAGE.
struct always *always_new(const struct always_flags *flags, bool allows_calls, GError **error);
// Takes the history's directory. It starts no thread.
bool always_open(struct always *always, GError **error);
void always_start(struct always *always, struct sampler *sampler);
// Keeps and pushes the last window. The sampler must still run.
void always_stop(struct always *always);
void always_free(struct always *always);

// Each is NULL if it is off.
struct history *always_history(struct always *always);
struct pusher *always_pusher(const struct always *always);
struct coverage_watch *always_coverage(const struct always *always);
// From the start to the stop.
struct memory_meter *always_meter(const struct always *always);

typedef struct always always_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(always_t, always_free)
