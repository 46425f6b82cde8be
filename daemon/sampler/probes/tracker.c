#include "sampler/probes/tracker.h"

#include "sampler/subscriptions.h"

struct sample feed_name(const struct feed *feed, const struct raw_sample *raw)
{
    struct sample sample = {0};

    target_name_sample(feed->target, raw, feed->stack, &sample);
    return sample;
}

struct held *feed_hold(const struct feed *feed, const struct raw_sample *raw)
{
    const struct sample sample = feed_name(feed, raw);

    return held_new(&sample, NULL);
}

// Such as "#<Class:0x...>", and the probes' own "<unknown>".
static bool is_nameless(const char *class_name)
{
    return !*class_name || *class_name == '#' || *class_name == '<';
}

char *feed_class_name(const struct feed *feed, const struct raw_event *event)
{
    g_autofree char *name = NULL;

    if (event->flags & EVENT_IS_INTERNAL)
        return g_strdup("(internal)");
    if (event->name[0])
        name = g_utf8_make_valid(event->name, -1);
    else if (event->value && feed->target)
        name = labeller_class_name(feed->target->labeller, &feed->target->ruby, event->value,
                                   event->key);
    return g_strdup(!name ? CLASS_UNKNOWN : is_nameless(name) ? "(anonymous)" : name);
}

void feed_emit_sample(const struct feed *feed, const struct sample *sample)
{
    subscriptions_deliver(feed->subscriptions, feed->type, sample);
}

void feed_emit(const struct feed *feed, const struct held *held, int64_t time_ns, int64_t count,
               int64_t weight)
{
    struct sample sample = held_sample(held, time_ns);

    sample.count = count;
    sample.weight = weight;
    if (count > 0 || weight > 0)
        feed_emit_sample(feed, &sample);
}

void feed_emit_unobserved(const struct feed *feed, int64_t time_ns, int64_t count, int64_t weight)
{
    const struct sample sample = {.time_ns = time_ns,
                                  .pid = (uint32_t)feed->pid,
                                  .count = count,
                                  .weight = weight,
                                  .labels = feed->process,
                                  .depth = 1,
                                  .frames = &feed->stack->markers[MARKER_NOT_OBSERVED]};

    if (count > 0 || weight > 0)
        feed_emit_sample(feed, &sample);
}

void feed_note(const struct feed *feed, const char *text)
{
    subscriptions_note(feed->subscriptions, feed->type, feed->process, text);
    if (feed->second_type)
        subscriptions_note(feed->subscriptions, feed->second_type, feed->process, text);
}
