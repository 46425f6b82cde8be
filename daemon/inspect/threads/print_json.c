#include "base/clock.h"
#include "base/json.h"
#include "inspect/threads/print.h"

static json_t *describe_holder(const struct thread_snapshot *holder)
{
    return holder ? json_pack("{si,ss?}", "id", holder->number, "name",
                              *holder->name ? holder->name : NULL)
                  : NULL;
}

static json_t *describe_frames(const GPtrArray *frames)
{
    json_t *list = json_array();

    for (guint i = 0; i < frames->len; i++) {
        const struct frame *frame = frames->pdata[i];
        json_array_append_new(list, json_pack("{ss,ss,si}", "name", frame->function->name, "file",
                                              frame->function->file, "line", frame->line));
    }
    return list;
}

static void set_if_known(json_t *object, const char *key, json_t *value)
{
    if (value)
        json_object_set_new(object, key, value);
}

static json_t *describe_thread(const struct thread_snapshot *thread)
{
    json_t *object = describe_holder(thread);
    const int64_t idle_ms = thread->idle_ns / NS_PER_MS;

    json_object_set_new(object, "ractor", json_integer(thread->ractor));
    set_if_known(object, "tid", thread->tid ? json_integer(thread->tid) : NULL);
    json_object_set_new(object, "state", json_string(thread_state_name(thread->state)));
    set_if_known(object, "blocked_seconds",
                 thread->idle_ns >= 0 ? json_real((double)idle_ms / 1000) : NULL);
    set_if_known(object, "gvl_holder", describe_holder(thread->gvl_holder));
    set_if_known(object, "lock", json_string(thread->lock));
    set_if_known(object, "lock_holder", describe_holder(thread->lock_holder));
    json_object_set_new(object, "deadlocked", json_boolean(thread->deadlock));
    json_object_set_new(object, "steady", json_boolean(thread->is_steady));
    set_if_known(object, "unsteady_frames",
                 thread->is_steady ? NULL : json_integer(thread->unsteady_frames));
    json_object_set_new(object, "frames", describe_frames(thread->frames));
    return object;
}

GBytes *snapshot_to_json(const struct snapshot *snapshot)
{
    json_t *threads = json_array();
    json_t *deadlocks = json_array();

    for (uint32_t i = 0; i < snapshot->deadlock_count; i++)
        json_array_append_new(deadlocks, json_array());
    for (guint i = 0; i < snapshot->threads->len; i++) {
        const struct thread_snapshot *thread = snapshot->threads->pdata[i];

        json_array_append_new(threads, describe_thread(thread));
        if (thread->deadlock)
            json_array_append_new(json_array_get(deadlocks, thread->deadlock - 1),
                                  json_integer(thread->number));
    }
    return json_finish(json_pack("{si,ss,sb,so,so}", "pid", snapshot->pid, "ruby", snapshot->ruby,
                                 "stopped", snapshot->is_stopped, "deadlocks", deadlocks, "threads",
                                 threads),
                       JSON_INDENT(2));
}
