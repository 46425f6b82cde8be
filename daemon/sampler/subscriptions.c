#include "sampler/subscriptions.h"

#include <signal.h>
#include <stdlib.h>

struct subscription *subscription_new(const struct interest *interest, int64_t period_ns)
{
    struct subscription *subscription = g_new(struct subscription, 1);

    *subscription = (struct subscription){
        .interest = *interest,
        .from_ns = INT64_MAX,
        .period_ns = period_ns,
        .notes = notes_new(),
    };
    return subscription;
}

static void forget_outcome(struct subscription *subscription)
{
    notes_free(subscription->notes);
    g_clear_pointer(&subscription->refusal, g_free);
    g_clear_pointer(&subscription->crash, g_free);
    subscription->had_process = false;
    subscription->lone_pid = 0;
}

void subscription_free(struct subscription *subscription)
{
    forget_outcome(subscription);
    g_free(subscription);
}

struct outcome subscription_outcome(const struct subscription *subscription, uint64_t lost)
{
    const struct outcome outcome = {
        .lost = lost - subscription->lost_before,
        .notes = notes_lines(subscription->notes),
        .had_process = subscription->had_process,
        .refusal = subscription->had_process ? NULL : g_strdup(subscription->refusal),
        .crash = g_strdup(subscription->crash),
    };

    if (subscription->had_process && subscription->refusal)
        g_ptr_array_add(outcome.notes, g_strdup(NOTE_OTHERS_COVERED));
    return outcome;
}

void subscription_start_anew(struct subscription *subscription, uint64_t lost)
{
    forget_outcome(subscription);
    subscription->notes = notes_new();
    subscription->lost_before = lost;
}

static bool takes(struct subscription *subscription, const struct profile_type *type,
                  const struct sample *sample)
{
    const struct interest *interest = &subscription->interest;

    if (interest->type != type)
        return false;
    if (interest->miss)
        filter_miss_add(interest->miss, sample->labels);
    const bool matches =
        !interest->filter || label_filter_matches(interest->filter, sample->labels);
    subscription->had_process |= matches;
    if (matches)
        subscription->lone_pid = 0;
    return matches;
}

void subscriptions_deliver(const GPtrArray *all, const struct profile_type *type,
                           const struct sample *sample)
{
    struct sample plain = *sample;

    plain.frames += sample->native_depth;
    plain.depth -= sample->native_depth;
    plain.native_depth = 0;
    for (guint i = 0; i < all->len; i++) {
        struct subscription *subscription = all->pdata[i];

        if (sample->time_ns >= subscription->from_ns && sample->time_ns < subscription->to_ns &&
            takes(subscription, type, sample))
            subscription->interest.deliver(subscription->interest.wants_native ? sample : &plain,
                                           subscription->interest.data);
    }
}

void subscriptions_deliver_span(const GPtrArray *all, const struct profile_type *type,
                                const struct sample *span)
{
    for (guint i = 0; i < all->len; i++) {
        struct subscription *subscription = all->pdata[i];
        const int64_t to_ns = MIN(span->time_ns + span->weight, subscription->to_ns);
        struct sample part = *span;

        part.time_ns = MAX(span->time_ns, subscription->from_ns);
        if (part.time_ns >= to_ns || !takes(subscription, type, span))
            continue;
        part.weight = to_ns - part.time_ns;
        part.count = to_ns / subscription->period_ns - part.time_ns / subscription->period_ns;
        subscription->interest.deliver(&part, subscription->interest.data);
    }
}

static bool concerns(const struct subscription *subscription, const struct profile_type *type,
                     const struct labels *process)
{
    const struct interest *interest = &subscription->interest;

    return interest->type == type &&
           (!process || !interest->filter || label_filter_admits(interest->filter, process));
}

bool subscriptions_want(const GPtrArray *all, const struct profile_type *type,
                        const struct labels *process)
{
    for (guint i = 0; i < all->len; i++) {
        if (concerns(all->pdata[i], type, process))
            return true;
    }
    return false;
}

bool subscriptions_want_native(const GPtrArray *all, const struct labels *process)
{
    for (guint i = 0; i < all->len; i++) {
        const struct subscription *subscription = all->pdata[i];
        if (subscription->interest.wants_native &&
            concerns(subscription, subscription->interest.type, process))
            return true;
    }
    return false;
}

bool subscriptions_are_patient(const GPtrArray *all)
{
    for (guint i = 0; i < all->len; i++) {
        if (!((const struct subscription *)all->pdata[i])->interest.is_patient)
            return false;
    }
    return true;
}

bool subscriptions_are_behind(const GPtrArray *all)
{
    for (guint i = 0; i < all->len; i++) {
        const struct interest *interest = &((const struct subscription *)all->pdata[i])->interest;
        if (interest->is_behind && interest->is_behind(interest->data))
            return true;
    }
    return false;
}

static pid_t pid_of(const struct labels *process)
{
    return (pid_t)strtol(labels_find(process, "pid"), NULL, 10);
}

void subscriptions_note(const GPtrArray *all, const struct profile_type *type,
                        const struct labels *process, const char *text)
{
    for (guint i = 0; i < all->len; i++) {
        const struct subscription *subscription = all->pdata[i];
        if (concerns(subscription, type, process))
            notes_add(subscription->notes, pid_of(process), text);
    }
}

static void leave_out(struct subscription *subscription, pid_t pid, const char *reason)
{
    g_autofree char *text = g_strconcat(NOTE_LEFT_OUT, reason, NULL);

    notes_add(subscription->notes, pid, text);
    if (!subscription->refusal)
        subscription->refusal = g_strdup_printf("pid %d: %s", pid, reason);
}

void subscriptions_cover(const GPtrArray *all, const struct profile_type *type,
                         const struct labels *process, const char *obstacle)
{
    for (guint i = 0; i < all->len; i++) {
        struct subscription *subscription = all->pdata[i];
        if (!concerns(subscription, type, process))
            continue;
        const pid_t pid = pid_of(process);
        const bool is_alone = !subscription->had_process || subscription->lone_pid == pid;

        if (is_alone || !obstacle) {
            subscription->had_process = !obstacle;
            subscription->lone_pid = is_alone ? pid : 0;
        }
        if (obstacle)
            leave_out(subscription, pid, obstacle);
    }
}

void subscriptions_leave_out(const GPtrArray *all, const struct labels *process, const char *reason)
{
    for (guint i = 0; i < all->len; i++) {
        struct subscription *subscription = all->pdata[i];
        if (concerns(subscription, subscription->interest.type, process))
            leave_out(subscription, pid_of(process), reason);
    }
}

static bool is_crash(int signal)
{
    return signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS || signal == SIGILL ||
           signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS;
}

void subscriptions_report_death(const GPtrArray *all, const struct profile_type *type,
                                const struct labels *process, int signal)
{
    g_autofree char *text = g_strdup_printf("%s while it was probed, by signal %d (%s)",
                                            is_crash(signal) ? "it crashed" : "it was killed",
                                            signal, g_strsignal(signal));

    subscriptions_note(all, type, process, text);
    for (guint i = 0; i < all->len && is_crash(signal); i++) {
        struct subscription *subscription = all->pdata[i];
        if (concerns(subscription, type, process) && !subscription->crash)
            subscription->crash = g_strdup_printf("pid %d: %s", pid_of(process), text);
    }
}
