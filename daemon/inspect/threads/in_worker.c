#include "inspect/threads/in_worker.h"

#include "inspect/job.h"
#include "inspect/threads/print.h"

static GBytes *print_threads(const struct ruby *ruby, const void *wants_json, GError **error)
{
    g_autoptr(snapshot_t) snapshot = snapshot_take(ruby, error);

    if (!snapshot)
        return NULL;
    return *(const bool *)wants_json ? snapshot_to_json(snapshot) : snapshot_to_text(snapshot);
}

GBytes *snapshot_in_worker(const struct ruby *ruby, bool wants_json, GError **error)
{
    static const struct inspection inspection = {"threads", print_threads, sizeof(bool), false};

    return inspection_run(&inspection, ruby, &wants_json, error);
}
