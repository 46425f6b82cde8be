#include "sampler/subscriptions.h"

#define MAX_NOTES 20

static bool takes(const struct interest *interest, enum profile_kind kind,
                  const struct sample *sample)
{
    return interest->kind == kind &&
           (!interest->filter || label_filter_matches(interest->filter, sample->labels));
}

void subscriptions_deliver(const GPtrArray *all, enum profile_kind kind,
                           const struct sample *sample)
{
    struct sample plain = *sample;

    plain.frames += sample->native_depth;
    plain.depth -= sample->native_depth;
    plain.native_depth = 0;
    for (guint i = 0; i < all->len; i++) {
        const struct subscription *subscription = all->pdata[i];

        if (sample->time_ns >= subscription->from_ns && sample->time_ns < subscription->to_ns &&
            takes(&subscription->interest, kind, sample))
            subscription->interest.deliver(subscription->interest.wants_native ? sample : &plain,
                                           subscription->interest.data);
    }
}

void subscriptions_deliver_span(const GPtrArray *all, enum profile_kind kind,
                                const struct sample *span)
{
    for (guint i = 0; i < all->len; i++) {
        const struct subscription *subscription = all->pdata[i];
        const int64_t to_ns = MIN(span->time_ns + span->weight, subscription->to_ns);
        struct sample part = *span;

        part.time_ns = MAX(span->time_ns, subscription->from_ns);
        if (part.time_ns >= to_ns || !takes(&subscription->interest, kind, span))
            continue;
        part.weight = to_ns - part.time_ns;
        part.count = to_ns / subscription->period_ns - part.time_ns / subscription->period_ns;
        subscription->interest.deliver(&part, subscription->interest.data);
    }
}

static bool concerns(const struct subscription *subscription, enum profile_kind kind,
                     const struct labels *process)
{
    const struct interest *interest = &subscription->interest;

    return interest->kind == kind &&
           (!process || !interest->filter || label_filter_admits(interest->filter, process));
}

bool subscriptions_want(const GPtrArray *all, enum profile_kind kind, const struct labels *process)
{
    for (guint i = 0; i < all->len; i++) {
        if (concerns(all->pdata[i], kind, process))
            return true;
    }
    return false;
}

bool subscriptions_want_native(const GPtrArray *all, const struct labels *process)
{
    for (guint i = 0; i < all->len; i++) {
        const struct subscription *subscription = all->pdata[i];
        if (subscription->interest.wants_native && concerns(subscription, PROFILE_CPU, process))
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

static void add_note(GPtrArray *notes, const struct labels *process, const char *text)
{
    if (notes->len > MAX_NOTES)
        return;
    g_autofree char *note = g_strdup_printf("pid %s: %s", labels_find(process, "pid"), text);

    if (!g_ptr_array_find_with_equal_func(notes, note, g_str_equal, NULL))
        g_ptr_array_add(notes, notes->len < MAX_NOTES ? g_steal_pointer(&note)
                                                      : g_strdup("further notes are left out"));
}

void subscriptions_note(const GPtrArray *all, enum profile_kind kind, const struct labels *process,
                        const char *text)
{
    for (guint i = 0; i < all->len; i++) {
        const struct subscription *subscription = all->pdata[i];
        if (concerns(subscription, kind, process))
            add_note(subscription->outcome.notes, process, text);
    }
}

void subscriptions_cover(const GPtrArray *all, enum profile_kind kind, const struct labels *process,
                         const char *obstacle)
{
    for (guint i = 0; i < all->len; i++) {
        struct subscription *subscription = all->pdata[i];
        if (!concerns(subscription, kind, process))
            continue;
        subscription->outcome.had_process |= !obstacle;
        if (obstacle && !subscription->outcome.refusal)
            subscription->outcome.refusal =
                g_strdup_printf("pid %s: %s", labels_find(process, "pid"), obstacle);
    }
    if (obstacle) {
        g_autofree char *text = g_strconcat("left out, because ", obstacle, NULL);
        subscriptions_note(all, kind, process, text);
    }
}
