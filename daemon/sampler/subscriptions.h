// Who wants which samples, and what they should be told besides. The sampler's thread only.
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "sampler/notes.h"
#include "sampler/sampler.h"

// Labels change, and with them whether a filter takes a process in.
#define SUBSCRIPTIONS_SURVEY_NS (500 * NS_PER_MS)

struct subscription {
    struct interest interest;
    int64_t from_ns; // INT64_MAX until its window opens
    int64_t to_ns;
    uint64_t lost_before;
    int64_t period_ns;
    // Of the outcome:
    struct notes *notes;
    bool had_process;
    pid_t lone_pid; // the one process that it had, while that has given nothing
    char *refusal;  // the first process's that was left out
    char *crash;
};

struct subscription *subscription_new(const struct interest *interest, int64_t period_ns);
void subscription_free(struct subscription *subscription);
// `lost` is the sampler's count of lost samples.
struct outcome subscription_outcome(const struct subscription *subscription, uint64_t lost);
void subscription_start_anew(struct subscription *subscription, uint64_t lost);

// These work on an array of `struct subscription`. `process` is a process's own labels.
void subscriptions_deliver(const GPtrArray *all, const struct profile_type *type,
                           const struct sample *sample);
// The sample lasts for its weight. Each gets the part in its window, counted in periods.
void subscriptions_deliver_span(const GPtrArray *all, const struct profile_type *type,
                                const struct sample *span);
// With a NULL `process`: of any.
bool subscriptions_want(const GPtrArray *all, const struct profile_type *type,
                        const struct labels *process);
bool subscriptions_want_native(const GPtrArray *all, const struct labels *process);
bool subscriptions_are_patient(const GPtrArray *all);
bool subscriptions_are_behind(const GPtrArray *all);
// Says that the process delivers this kind or, with an `obstacle`, why it cannot.
void subscriptions_cover(const GPtrArray *all, const struct profile_type *type,
                         const struct labels *process, const char *obstacle);
// Says that the process was ended by that signal while it was probed for this kind.
void subscriptions_report_death(const GPtrArray *all, const struct profile_type *type,
                                const struct labels *process, int signal);
// Says of a Ruby that is not profiled why it delivers no kind at all.
void subscriptions_leave_out(const GPtrArray *all, const struct labels *process,
                             const char *reason);
// Adds "pid N: TEXT" to the notes, once.
void subscriptions_note(const GPtrArray *all, const struct profile_type *type,
                        const struct labels *process, const char *text);
