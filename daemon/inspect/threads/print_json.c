#include "base/clock.h"
#include "base/json.h"
#include "inspect/threads/frame_values.h"
#include "inspect/threads/print.h"

static json_t *describe_holder(const struct thread_snapshot *holder)
{
    return holder ? json_pack("{si,ss?}", "id", holder->number, "name",
                              *holder->name ? holder->name : NULL)
                  : NULL;
}

static void add_values(json_t *frame, const struct frame_values *values)
{
    json_t *locals = json_object();

    for (guint i = 0; i < values->names->len; i++)
        json_object_set_new(locals, values->names->pdata[i], json_string(values->texts->pdata[i]));
    json_object_set_new(frame, "self", json_string(values->self));
    json_object_set_new(frame, "locals", locals);
}

static json_t *describe_frames(const struct thread_snapshot *thread)
{
    json_t *list = json_array();

    for (guint i = 0; i < thread->frames->len; i++) {
        const struct frame *frame = thread->frames->pdata[i];
        json_t *object = json_pack("{ss,ss,si}", "name", frame->function->name, "file",
                                   frame->function->file, "line", frame->line);

        if (thread->values && thread->values->pdata[i])
            add_values(object, thread->values->pdata[i]);
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *seconds_if_known(int64_t time_ns)
{
    const int64_t time_ms = time_ns / NS_PER_MS;

    return time_ns >= 0 ? json_real((double)time_ms / 1000) : NULL;
}

static void set_if_known(json_t *object, const char *key, json_t *value)
{
    if (value)
        json_object_set_new(object, key, value);
}

static json_t *describe_thread(const struct thread_snapshot *thread)
{
    json_t *object = describe_holder(thread);

    json_object_set_new(object, "ractor", json_integer(thread->ractor));
    set_if_known(object, "tid", thread->tid ? json_integer(thread->tid) : NULL);
    json_object_set_new(object, "state", json_string(thread_state_name(thread->state)));
    set_if_known(object, "blocked_seconds", seconds_if_known(thread->idle_ns));
    set_if_known(object, "endpoint", json_string(thread->endpoint));
    set_if_known(object, "request_seconds", seconds_if_known(thread->request_ns));
    set_if_known(object, "peer", json_string(thread->peer));
    set_if_known(object, "gvl_holder", describe_holder(thread->gvl_holder));
    set_if_known(object, "lock", json_string(thread->lock));
    set_if_known(object, "lock_holder", describe_holder(thread->lock_holder));
    json_object_set_new(object, "deadlocked", json_boolean(thread->deadlock));
    json_object_set_new(object, "steady", json_boolean(thread->is_steady));
    set_if_known(object, "unsteady_frames",
                 thread->is_steady ? NULL : json_integer(thread->unsteady_frames));
    json_object_set_new(object, "frames", describe_frames(thread));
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
