#include "inspect/threads/in_worker.h"

#include "inspect/job.h"
#include "inspect/threads/print.h"

struct arguments {
    bool wants_json;
    struct known_starts starts;
};

static GBytes *print_threads(const struct ruby *ruby, const void *data, GError **error)
{
    const struct arguments *arguments = data;
    g_autoptr(snapshot_t) snapshot =
        snapshot_take(ruby, &(struct snapshot_options){.starts = &arguments->starts}, error);

    if (!snapshot)
        return NULL;
    return arguments->wants_json ? snapshot_to_json(snapshot) : snapshot_to_text(snapshot);
}

GBytes *snapshot_in_worker(const struct ruby *ruby, bool wants_json,
                           const struct known_starts *starts, GError **error)
{
    static const struct inspection inspection = {"threads", print_threads, sizeof(struct arguments),
                                                 false};
    struct arguments arguments = {wants_json, *starts};

    return inspection_run(&inspection, ruby, &arguments, error);
}
