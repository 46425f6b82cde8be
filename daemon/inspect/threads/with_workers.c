// The parts are joined as text, since the daemon gets each from a worker process of its own, and to
// parse them again would take many times their size.
#include "inspect/threads/with_workers.h"

#include <string.h>

#include "base/error.h"
#include "base/json.h"
#include "base/memory_budget.h"
#include "base/text.h"
#include "process/procfs.h"

static GBytes *describe_failure(pid_t pid, const GError *error, bool wants_json)
{
    g_autofree char *cause = text_printable(error->message);

    if (wants_json)
        return json_finish(json_pack("{si,ss}", "pid", pid, "error", cause), JSON_INDENT(2));

    char *text = g_strdup_printf("Process %d: %s\n", pid, cause);
    return g_bytes_new_take(text, strlen(text));
}

// NULL for one that is left out, or has exited.
static GBytes *take_worker(const struct snapshot_taker *taker, pid_t pid)
{
    g_autoptr(GError) error = NULL;
    GBytes *part = taker->take(pid, true, taker->data, &error);

    return error && error->code != ERROR_NO_PROCESS
               ? describe_failure(pid, error, taker->wants_json)
               : part;
}

static void add_workers(const struct snapshot_taker *taker, pid_t master, GPtrArray *parts)
{
    const GArray *candidates = taker->candidates;
    g_autofree long *parents = g_new(long, candidates->len + 1);
    g_autoptr(GArray) taken = g_array_new(FALSE, FALSE, sizeof(pid_t));

    for (guint i = 0; i < candidates->len; i++) {
        const pid_t pid = g_array_index(candidates, pid_t, i);

        parents[i] = pid == master ? -1 : procfs_status_number(pid, "PPid");
    }
    g_array_append_val(taken, master);
    for (guint next = 0; next < taken->len; next++) {
        for (guint i = 0; i < candidates->len; i++) {
            const pid_t pid = g_array_index(candidates, pid_t, i);
            GBytes *part =
                parents[i] == g_array_index(taken, pid_t, next) ? take_worker(taker, pid) : NULL;

            if (!part)
                continue;
            g_ptr_array_add(parts, part);
            g_array_append_val(taken, pid);
        }
    }
}

// Of a JSON object, without its closing brace and the space around that.
static void append_open_object(GString *text, GBytes *object)
{
    gsize size;
    const char *data = g_bytes_get_data(object, &size);
    const char *end = memrchr(data, '}', size);

    while (end > data && g_ascii_isspace(end[-1]))
        end--;
    g_string_append_len(text, data, end ? end - data : 0);
}

static void join_json(GString *text, const GPtrArray *parts)
{
    append_open_object(text, parts->pdata[0]);
    g_string_append(text, ",\n  \"workers\": [");
    for (guint i = 1; i < parts->len; i++) {
        append_open_object(text, parts->pdata[i]);
        g_string_append(text, i + 1 < parts->len ? "\n}, " : "\n}]\n}\n");
    }
}

static void join_text(GString *text, const GPtrArray *parts)
{
    for (guint i = 0; i < parts->len; i++) {
        if (i)
            g_string_append_printf(text, "\nWorker %u of %u\n", i, parts->len - 1);
        g_string_append_len(text, g_bytes_get_data(parts->pdata[i], NULL),
                            (gssize)g_bytes_get_size(parts->pdata[i]));
    }
}

GBytes *snapshot_with_workers(const struct snapshot_taker *taker, pid_t master, GError **error)
{
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_auto(memory_claim_t) claim = {0};
    GBytes *first = taker->take(master, false, taker->data, error);
    int64_t size = 0;

    if (!first)
        return NULL;
    g_ptr_array_add(parts, first);
    add_workers(taker, master, parts);
    if (parts->len == 1)
        return g_bytes_ref(first);
    for (guint i = 0; i < parts->len; i++)
        size += (int64_t)g_bytes_get_size(parts->pdata[i]);
    if (!memory_claim_resize(&claim, size, error))
        return NULL;

    GString *text = g_string_sized_new((gsize)size);
    if (taker->wants_json)
        join_json(text, parts);
    else
        join_text(text, parts);
    return g_string_free_to_bytes(text);
}
