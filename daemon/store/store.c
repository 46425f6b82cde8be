#include "store/store.h"

#include <inttypes.h>

#include "base/log.h"
#include "store/merge.h"

struct store {
    struct archive *archive;
    struct keeper *keeper;
    struct write_queue *queue;
    struct store_faults faults;
    _Atomic int64_t clock_steps;
};

struct store *store_open(const struct store_options *options, GError **error)
{
    struct store *store = g_new0(struct store, 1);
    g_autoptr(GError) failure = NULL;

    store->archive = archive_new(options->path, options->max_bytes);
    store->keeper =
        keeper_new(store->archive, &store->faults, options->retention_ns, options->grace_ns);
    store->queue = write_queue_new(store->archive, &store->faults, store->keeper);
    if (!archive_open(store->archive, &failure) && failure->code == ERROR_DENIED) {
        g_propagate_error(error, g_steal_pointer(&failure));
        store_close(store);
        return NULL;
    }
    faults_note_write(&store->faults, failure);
    return store;
}

void store_start(struct store *store)
{
    write_queue_start(store->queue);
    keeper_start(store->keeper);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    write_queue_free(store->queue);
    keeper_free(store->keeper);
    archive_free(store->archive);
    g_free(store);
}

static void append_file(GArray *files, const struct window *window, enum profile_kind kind)
{
    g_autoptr(GPtrArray) parts = parts_new();
    struct part *part = part_of_profile(window->profiles[kind]);

    part->records = kind == RECORD_FILE_KIND ? window->records : NULL;
    g_ptr_array_add(parts, part);

    const struct window_file file = {part->segment,
                                     merge_parts(parts, (struct cancel){0}, &(bool){0})};
    if (file.content)
        g_array_append_val(files, file);
}

void store_add(struct store *store, const struct window *window)
{
    GArray *files = window_files_new();

    if (window->clock_step_ms) {
        store->clock_steps++;
        if (window->clock_step_ms > 0)
            keeper_note_step_forward(store->keeper);
        log_line("warning: the clock stepped by %+" PRId64 " s; history goes on by the new time",
                 window->clock_step_ms / 1000);
    }
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        if (window->profiles[kind])
            append_file(files, window, kind);
    }
    if (files->len)
        keeper_note_window(store->keeper, &g_array_index(files, struct window_file, 0).segment);
    write_queue_add(store->queue, files);
}

struct store_totals store_totals(struct store *store)
{
    return (struct store_totals){archive_bytes(store->archive), store->faults.failed_writes,
                                 store->faults.damaged_files, store->clock_steps};
}

struct archive *store_archive(const struct store *store)
{
    return store->archive;
}

struct store_faults *store_faults(struct store *store)
{
    return &store->faults;
}

GArray *store_list(struct store *store, GArray *waiting)
{
    return write_queue_list(store->queue, waiting);
}
