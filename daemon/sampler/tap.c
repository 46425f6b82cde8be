#include "sampler/tap.h"

#include <errno.h>

#include "process/procfs.h"

static void fail(struct tap *tap, const char *action, int cause)
{
    const char *hint = cause == EACCES || cause == EPERM ? "; probes need CAP_SYS_ADMIN"
                       : cause == ENOENT ? "; the kernel may lack CONFIG_UPROBE_EVENTS"
                                         : "";

    tap->failure = g_strdup_printf("rbloupe cannot %s: %s%s", action, g_strerror(cause), hint);
}

static void start(struct tap *tap, struct attacher *attacher, const struct target *target,
                  enum probe_kind kind)
{
    const struct ruby_sites *sites = &target->image->binary.sites;
    const pid_t pid = target->ruby.memory.pid;
    struct uprobe_list list = {.pid = pid, .file_fd = mapping_open(pid, &target->image->mapping)};

    if (list.file_fd < 0) {
        if (procfs_is_alive(pid) && target->ruby.vm && ruby_vm_is_running(&target->ruby))
            tap->failure = g_strdup("rbloupe cannot open its interpreter's file");
        return;
    }
    for (uint32_t i = 0; i < sites->count; i++) {
        if (sites->sites[i].place.site >> PROBE_KIND_SHIFT != kind)
            continue;
        list.offsets[list.count] = sites->sites[i].offset;
        list.semaphores[list.count++] = sites->sites[i].semaphore;
    }
    tap->attachment = attachment_start(attacher, &list);
}

bool tap_attach(struct tap *tap, struct attacher *attacher, const struct target *target,
                enum probe_kind kind)
{
    if (tap->attachment && attachment_state(tap->attachment) == ATTACHMENT_GONE)
        g_clear_pointer(&tap->attachment, attachment_release);
    if (!tap->attachment) {
        start(tap, attacher, target, kind);
        return false;
    }
    const enum attachment_state state = attachment_state(tap->attachment);
    if (state == ATTACHMENT_FAILED && attachment_error(tap->attachment) != ESRCH) {
        fail(tap, "attach its probes", attachment_error(tap->attachment));
        tap_detach(tap);
    }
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
