#include "sampler/tap.h"

#include <errno.h>

#include "clock.h"

#define MIN_RETRY_NS      (5 * NS_PER_MS)
#define MAX_RETRY_NS      (200 * NS_PER_MS)
#define SHORTAGE_RETRY_NS (2 * NS_PER_SECOND)

static const char *hint_for(struct attachment_failure failure)
{
    if (failure.cause == EMFILE)
        return "; raise its limit (ulimit -n, LimitNOFILE=)";
    if (failure.was_opening)
        return "";
    if (failure.cause == EACCES || failure.cause == EPERM)
        return "; probes need CAP_SYS_ADMIN";
    return failure.cause == ENOENT ? "; the kernel may lack CONFIG_UPROBE_EVENTS" : "";
}

// A process that is starting, or on its way out, is tried again without a word.
static void fail(struct tap *tap, const struct target *target, int64_t now_ns)
{
    const struct attachment_failure failure = attachment_failure(tap->attachment);
    const bool is_shortage =
        failure.cause == EMFILE || failure.cause == ENFILE || failure.cause == ENOMEM;

    tap_detach(tap);
    tap->retry_ns = now_ns + CLAMP((now_ns - target->found_ns) / 8, MIN_RETRY_NS, MAX_RETRY_NS);
    if (!target->ruby.vm || !ruby_vm_is_running(&target->ruby))
        return;
    tap->retry_ns = is_shortage ? now_ns + SHORTAGE_RETRY_NS : INT64_MAX;
    tap->failure =
        g_strdup_printf("rbloupe cannot %s: %s%s",
                        failure.was_opening ? "open its interpreter's file" : "attach its probes",
                        g_strerror(failure.cause), hint_for(failure));
}

static void start(struct tap *tap, struct attacher *attacher, const struct feed *feed,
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
    tap->attachment = attachment_start(attacher, &image->mapping, &list, &feed->gate->is_lapsed);
}

bool tap_attach(struct tap *tap, struct attacher *attacher, const struct feed *feed,
                enum probe_kind kind, int64_t now_ns)
{
    if (tap->attachment && attachment_state(tap->attachment) == ATTACHMENT_GONE)
        g_clear_pointer(&tap->attachment, attachment_release);
    if (!tap->attachment) {
        if (now_ns >= tap->retry_ns)
            start(tap, attacher, feed, kind);
        return false;
    }
    const enum attachment_state state = attachment_state(tap->attachment);
    if (state == ATTACHMENT_FAILED)
        fail(tap, feed->target, now_ns);
    return state == ATTACHMENT_IN_PLACE;
}

bool tap_detach(struct tap *tap)
{
    if (tap->attachment)
        attachment_stop(tap->attachment);
    if (tap->attachment && attachment_state(tap->attachment) == ATTACHMENT_GONE)
        g_clear_pointer(&tap->attachment, attachment_release);
    return !tap->attachment;
}

void tap_poll(struct tap *tap, const struct feed *feed, struct reading now, int64_t cpu_ns)
{
    // A later hit has brought newer counts, which leaves only the tallies to look at.
    if (!tap->tracker || (tap->last_hit_ns >= now.now_ns && tap->class != &call_tracker))
        return;
    now.since_ns = tap->polled_ns;
    now.cpu_used_ns = cpu_ns - tap->polled_cpu_ns;
    now.was_paused = !tap->is_open && !now.is_first;
    tap->class->poll(tap->tracker, feed, &now);
}

void tap_open(struct tap *tap, const struct tracker_class *class, const struct feed *feed,
              struct reading now, int64_t cpu_ns)
{
    if (!tap->tracker) {
        tap->class = class;
        tap->tracker = g_malloc0(class->size);
        now.is_first = true;
        tap_poll(tap, feed, now, cpu_ns);
    }
    tap->is_open = true;
}

void tap_take(struct tap *tap, const struct feed *feed, const struct raw_event *event,
              const struct raw_sample *raw)
{
    if (!tap->tracker)
        return;
    if (event || tap->class == &gc_sample_tracker)
        tap->last_hit_ns = MAX(tap->last_hit_ns, (int64_t)raw->time_ns);
    tap->class->take(tap->tracker, feed, event, raw);
}

void tap_reset(struct tap *tap)
{
    if (tap->tracker)
        tap->class->clear(tap->tracker);
    g_free(tap->tracker);
    g_free(tap->failure);
    *tap = (struct tap){.attachment = tap->attachment, .budget = tap->budget};
}
