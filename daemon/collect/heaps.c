#include "collect/heaps.h"

#include "base/memory_budget.h"
#include "inspect/heap/in_worker.h"
#include "inspect/heap/report.h"
#include "process/stalls.h"

// Shared out among the processes, so that the last is not lost to the limits of a profile.
#define ALL_PATHS    100000
#define MOST_PATHS   30000
#define LEAST_PATHS  200
#define TURN_POLL_US (50 * G_TIME_SPAN_MILLISECOND)

struct heaps {
    struct sampler *sampler;
    struct heaps_options options;
    GHashTable *marks; // of struct heap_reading, by pid; NULL without a mark
    int64_t marked_ns;
    uint32_t max_paths; // the same for both readings
    struct memory_claim claim;
    int64_t marked_bytes;
    bool had_process;
};

static struct {
    GMutex lock;
    GCond freed;
    bool is_taken;
} turn;

struct heaps *heaps_new(struct sampler *sampler, const struct heaps_options *options)
{
    struct heaps *heaps = g_new(struct heaps, 1);

    *heaps = (struct heaps){.sampler = sampler, .options = *options};
    return heaps;
}

void heaps_free(struct heaps *heaps)
{
    if (!heaps)
        return;
    g_clear_pointer(&heaps->marks, g_hash_table_unref);
    memory_claim_clear(&heaps->claim);
    g_free(heaps);
}

static bool begin_turn(struct cancel cancel, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&turn.lock);

    while (cancel_check(cancel, error)) {
        if (!turn.is_taken)
            return turn.is_taken = true;
        g_cond_wait_until(&turn.freed, &turn.lock, g_get_monotonic_time() + TURN_POLL_US);
    }
    return false;
}

static void end_turn(void)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&turn.lock);

    turn.is_taken = false;
    g_cond_signal(&turn.freed);
}

static bool read_one(const struct heaps *heaps, const struct process_report *report,
                     struct heap_reading *reading, GError **error)
{
    g_auto(ruby_process_t) process = {0};

    if (!begin_turn(heaps->options.cancel, error))
        return false;

    const bool is_read = sampler_open_process(heaps->sampler, report->pid, &process, error) &&
                         heap_read_in_worker(&process.ruby, report->vitals.heap_slots,
                                             heaps->max_paths, reading, error);
    if (stall_holds(stall_subject_of_process(report->pid)))
        sampler_note_stall(heaps->sampler, report->pid);
    end_turn();
    return is_read;
}

// These end the whole profile, since they say nothing of the process.
static bool is_ours(const GError *error)
{
    return error->code == ERROR_CANCELLED || error->code == ERROR_NO_ROOM;
}

static GPtrArray *list_wanted(struct heaps *heaps)
{
    GPtrArray *reports = sampler_list_processes(heaps->sampler);

    for (guint i = reports->len; i-- > 0;) {
        const struct process_report *report = reports->pdata[i];

        if (report->status == PROCESS_STARTING ||
            (heaps->options.filter && !label_filter_admits(heaps->options.filter, report->labels)))
            g_ptr_array_remove_index(reports, i);
    }
    if (!heaps->marks)
        heaps->max_paths =
            CLAMP((uint32_t)(ALL_PATHS * memory_budget_scale()) / MAX(reports->len, 1), LEAST_PATHS,
                  MOST_PATHS);
    return reports;
}

static void free_mark(void *reading)
{
    heap_reading_clear(reading);
    g_free(reading);
}

bool heaps_mark(struct heaps *heaps, GError **error)
{
    g_autoptr(GPtrArray) reports = list_wanted(heaps);
    g_autoptr(GError) refusal = NULL;

    heaps->marked_ns = g_get_real_time() * 1000;
    heaps->marks = g_hash_table_new_full(NULL, NULL, NULL, free_mark);
    for (guint i = 0; i < reports->len && !(refusal && is_ours(refusal)); i++) {
        const struct process_report *report = reports->pdata[i];
        struct heap_reading *reading = g_new0(struct heap_reading, 1);

        g_clear_error(&refusal);
        if (!read_one(heaps, report, reading, &refusal)) {
            free_mark(reading);
            continue;
        }
        g_hash_table_insert(heaps->marks, GINT_TO_POINTER(report->pid), reading);
        heaps->marked_bytes += (int64_t)profile_memory(reading->profile);
        memory_claim_extend(&heaps->claim, heaps->marked_bytes, 0, &refusal);
    }
    if (!refusal || (!is_ours(refusal) && g_hash_table_size(heaps->marks) > 0))
        return true;
    g_propagate_error(error, g_steal_pointer(&refusal));
    return false;
}

static void add_reading(struct heaps *heaps, const struct process_report *report,
                        const struct heap_reading *reading, struct profile *profile)
{
    g_autofree char *accounts = heap_report_accounts(reading);
    struct filter_miss *miss = heaps->options.miss;

    heaps->had_process = true;
    profile_add_comment(profile, "pid %d: %s", report->pid, accounts);
    heap_reading_add_to(reading, report->labels, heaps->options.filter, profile);
    for (size_t i = 0; miss && i < profile_row_count(reading->profile); i++) {
        g_autoptr(const_labels) labels =
            labels_with(report->labels, "class",
                        labels_find(profile_row(reading->profile, i)->labels, "class"));

        filter_miss_add(miss, labels);
    }
}

static bool add_process(struct heaps *heaps, const struct process_report *report,
                        struct profile *profile, GError **error)
{
    const struct heap_reading *mark =
        heaps->marks ? g_hash_table_lookup(heaps->marks, GINT_TO_POINTER(report->pid)) : NULL;
    g_auto(heap_reading_t) reading = {0};

    // What a fork has inherited would look like growth.
    if (heaps->marks && !mark) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_NOT_READY,
                    "its heap was not read at the start, so its growth is not known");
        return false;
    }
    if (!read_one(heaps, report, &reading, error))
        return false;

    g_auto(heap_reading_t) growth =
        mark ? heap_reading_growth(mark, &reading) : (struct heap_reading){0};
    add_reading(heaps, report, mark ? &growth : &reading, profile);
    if (mark)
        g_hash_table_remove(heaps->marks, GINT_TO_POINTER(report->pid));
    return memory_claim_extend(&heaps->claim,
                               heaps->marked_bytes + (int64_t)profile_memory(profile), 0, error);
}

// Returns why the last of them is missing, or NULL.
static GError *note_exits(const struct heaps *heaps, const GPtrArray *reports,
                          struct profile *profile)
{
    g_autoptr(GList) pids = heaps->marks ? g_hash_table_get_keys(heaps->marks) : NULL;
    pid_t gone = 0;

    for (guint i = 0; i < reports->len; i++)
        pids = g_list_remove(
            pids, GINT_TO_POINTER(((const struct process_report *)reports->pdata[i])->pid));
    for (const GList *link = pids; link; link = link->next) {
        gone = GPOINTER_TO_INT(link->data);
        profile_add_comment(profile, "pid %d: " NOTE_LEFT_OUT "it exited before the second reading",
                            gone);
    }
    return gone ? g_error_new(RBLOUPE_ERROR, ERROR_NO_PROCESS,
                              "pid %d exited before the second reading of its heap", gone)
                : NULL;
}

struct profile *heaps_read(struct heaps *heaps, GError **error)
{
    const int64_t now_ns = g_get_real_time() * 1000;
    g_autoptr(GPtrArray) reports = list_wanted(heaps);
    g_autoptr(profile_t) profile = profile_new(&(struct profile_header){
        .type = &profile_types[PROFILE_HEAP],
        .period = 1,
        .time_ns = heaps->marks ? heaps->marked_ns : now_ns,
        .duration_ns = heaps->marks ? MAX(now_ns - heaps->marked_ns, 1) : 0,
    });
    g_autoptr(GError) refusal = note_exits(heaps, reports, profile);

    heaps->had_process = false;
    for (guint i = 0; i < reports->len && !(refusal && is_ours(refusal)); i++) {
        const struct process_report *report = reports->pdata[i];
        GError *cause = NULL;

        if (add_process(heaps, report, profile, &cause))
            continue;
        profile_add_comment(profile, "pid %d: " NOTE_LEFT_OUT "%s", report->pid, cause->message);
        g_clear_error(&refusal);
        refusal = cause;
    }
    memory_claim_clear(&heaps->claim);
    if (!refusal || (!is_ours(refusal) && heaps->had_process))
        return g_steal_pointer(&profile);
    g_propagate_error(error, g_steal_pointer(&refusal));
    return NULL;
}

bool heaps_had_process(const struct heaps *heaps)
{
    return heaps->had_process;
}
