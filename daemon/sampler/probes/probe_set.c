#include "sampler/probes/probe_set.h"

#include <errno.h>

#include "base/clock.h"
#include "process/shortage.h"

#define MIN_RETRY_NS      (5 * NS_PER_MS)
#define MAX_RETRY_NS      (200 * NS_PER_MS)
#define SHORTAGE_RETRY_NS (2 * NS_PER_SECOND)

static const char *hint_for(struct attachment_failure failure)
{
    if (failure.cause == EMFILE)
        return "; raise its limit (ulimit -n, LimitNOFILE=)";
    if (failure.was_opening)
        return failure.cause == ETIMEDOUT ? "; its file system does not answer" : "";
    if (failure.cause == EACCES || failure.cause == EPERM)
        return "; probes need CAP_SYS_ADMIN";
    return failure.cause == ENOENT ? "; the kernel may lack CONFIG_UPROBE_EVENTS" : "";
}

// A process that is starting, or on its way out, is tried again without a word.
static void fail(struct probe_set *set, const struct target *target, int64_t now_ns)
{
    const struct attachment_failure failure = attachment_failure(set->attachment);
    const bool is_shortage = shortage_note(failure.cause);

    probe_set_detach(set);
    set->retry_ns = now_ns + CLAMP((now_ns - target->found_ns) / 8, MIN_RETRY_NS, MAX_RETRY_NS);
    if (!target->ruby.vm || !ruby_vm_is_running(&target->ruby))
        return;
    set->retry_ns = is_shortage ? now_ns + SHORTAGE_RETRY_NS : INT64_MAX;
    set->failure =
        g_strdup_printf("rbloupe cannot %s: %s%s",
                        failure.was_opening ? "open its interpreter's file" : "attach its probes",
                        g_strerror(failure.cause), hint_for(failure));
}

static void start(struct probe_set *set, struct attacher *attacher, const struct feed *feed,
                  enum probe_kind kind)
{
    const struct ruby_image *image = feed->target->image;
    const struct ruby_sites *sites = &image->binary.sites;
    struct uprobe_list list = {.pid = feed->pid};

    for (uint32_t i = 0; i < sites->count; i++) {
        if (sites->sites[i].place.site >> PROBE_KIND_SHIFT != kind)
            continue;
        list.offsets[list.count] = sites->sites[i].offset;
        list.semaphores[list.count++] = sites->sites[i].semaphore;
    }
    set->attachment = attachment_start(attacher, &image->mapping, &list, &feed->gate->is_lapsed);
}

bool probe_set_attach(struct probe_set *set, struct attacher *attacher, const struct feed *feed,
                      enum probe_kind kind, int64_t now_ns)
{
    if (set->attachment && attachment_state(set->attachment) == ATTACHMENT_GONE)
        g_clear_pointer(&set->attachment, attachment_release);
    if (!set->attachment) {
        if (now_ns >= set->retry_ns)
            start(set, attacher, feed, kind);
        return false;
    }
    const enum attachment_state state = attachment_state(set->attachment);
    if (state == ATTACHMENT_FAILED)
        fail(set, feed->target, now_ns);
    return state == ATTACHMENT_IN_PLACE;
}

bool probe_set_detach(struct probe_set *set)
{
    if (set->attachment)
        attachment_stop(set->attachment);
    if (set->attachment && attachment_state(set->attachment) == ATTACHMENT_GONE)
        g_clear_pointer(&set->attachment, attachment_release);
    return !set->attachment;
}

void probe_set_poll(struct probe_set *set, const struct feed *feed, struct reading now)
{
    if (!set->tracker || (!set->polled_ns && !now.counters))
        return;
    // A first poll that stalled is made again.
    now.is_first = !set->polled_ns;
    now.since_ns = set->polled_ns;
    now.is_overtaken = set->last_hit_ns >= now.now_ns;
    now.was_paused = !set->is_open && !now.is_first;
    now.was_intermittent = now.was_paused || feed->look;
    set->class->poll(set->tracker, feed, &now);
    set->polled_ns = now.now_ns;
}

void probe_set_open(struct probe_set *set, const struct tracker_class *class,
                    const struct feed *feed, struct reading now)
{
    if (!set->tracker) {
        set->class = class;
        set->tracker = g_malloc0(class->size);
    }
    if (!set->polled_ns)
        probe_set_poll(set, feed, now);
    set->is_open = true;
}

void probe_set_take(struct probe_set *set, const struct feed *feed, const struct raw_event *event,
                    const struct raw_sample *raw)
{
    if (!set->tracker)
        return;
    if (event || set->class == &gc_sample_tracker)
        set->last_hit_ns = MAX(set->last_hit_ns, (int64_t)raw->time_ns);
    set->class->take(set->tracker, feed, event, raw);
}

bool probe_set_is_mid_event(const struct probe_set *set)
{
    return set->is_open && set->class->is_mid_event && set->class->is_mid_event(set->tracker);
}

void probe_set_reset(struct probe_set *set)
{
    if (set->tracker)
        set->class->clear(set->tracker);
    g_free(set->tracker);
    g_free(set->failure);
    *set = (struct probe_set){.attachment = set->attachment};
}
