// Entries and returns, for `trace calls`.
#include "sampler/call_flow.h"
#include "sampler/probes/tracker.h"

struct flow {
    struct call_flow *calls;
};

static void take(void *state, const struct feed *feed, const struct raw_event *event,
                 const struct raw_sample *raw)
{
    const struct sample sample = feed_name(feed, raw);
    const struct call_hit hit = {
        .sample = &sample,
        .fiber = event->context,
        .frame = event->frame,
        .is_entry = event->site == SITE_METHOD_ENTRY || event->site == SITE_C_ENTRY,
        .is_c = event->site == SITE_C_ENTRY || event->site == SITE_C_RETURN,
    };

    call_flow_take(((struct flow *)state)->calls, &hit);
}

static void poll(void *state, const struct feed *feed, const struct reading *reading)
{
    if (reading->is_first)
        ((struct flow *)state)->calls = call_flow_new(feed->subscriptions, feed->type);
}

static void clear(void *state)
{
    call_flow_free(((struct flow *)state)->calls);
}

const struct tracker_class flow_tracker = {
    .size = sizeof(struct flow), .take = take, .poll = poll, .clear = clear};
