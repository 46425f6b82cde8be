#include "native/fetch.h"

#include <stdatomic.h>

#include "process/mapped_file.h"

#define LOOK_US (2 * G_TIME_SPAN_MILLISECOND)

struct fetch {
    struct mapping_message message;
    struct library_files files;
    bool is_final;
    atomic_bool has_ended;
    GAsyncQueue *end; // gets an item then
    GThread *thread;
};

static void *run(void *data)
{
    struct fetch *fetch = data;
    const struct mapping mapping = mapping_message_read(&fetch->message);

    fetch->is_final = library_files_fetch(&fetch->files, fetch->message.pid, &mapping);
    fetch->has_ended = true;
    g_async_queue_push(fetch->end, fetch);
    return NULL;
}

struct fetch *fetch_start(pid_t pid, const struct mapping *mapping)
{
    struct fetch *fetch = g_new0(struct fetch, 1);

    mapping_message_fill(&fetch->message, pid, mapping);
    fetch->end = g_async_queue_new();
    fetch->thread = g_thread_new("library-fetch", run, fetch);
    return fetch;
}

void fetch_wait(struct fetch *fetch, struct cancel cancel)
{
    while (!g_async_queue_timeout_pop(fetch->end, LOOK_US) && cancel_check(cancel, NULL))
        continue;
}

bool fetch_has_ended(const struct fetch *fetch)
{
    return fetch->has_ended;
}

bool fetch_finish(struct fetch *fetch, struct library_files *files)
{
    g_thread_join(fetch->thread);

    const bool is_final = fetch->is_final;
    *files = fetch->files;
    g_async_queue_unref(fetch->end);
    g_free(fetch);
    return is_final;
}
