#include "http/metrics_route.h"

#include <inttypes.h>
#include <malloc.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/coverage_watch.h"
#include "collect/memory_meter.h"
#include "process/procfs.h"
#include "push/pusher.h"
#include "store/history.h"

#define MAX_SERIES 5 // of one family, for the daemon or for one process

// Its figures are 64-bit fields of a struct; a negative one is unknown and left out.
struct family {
    const char *name;
    const char *type;
    const char *help;
    struct series {
        const char *label; // "" if it has none
        size_t offset;
    } series[MAX_SERIES];
};

struct usage {
    int64_t cpu_ns;
    int64_t resident_bytes;
};

struct ruby_figures {
    struct process_memory memory;
    struct ruby_vitals vitals;
};

struct memory_figures {
    int64_t limit;
    int64_t claimed;
    int64_t allocator_used;
    int64_t allocator_free;
    int64_t refused_requests;
    int64_t kept_profiles;
    int64_t slow_replies;
};

#define MEMORY(field) offsetof(struct memory_figures, field)
#define TOTAL(field)  offsetof(struct sampler_totals, field)
#define STORED(field) offsetof(struct store_totals, field)
#define PUSHED(field) offsetof(struct push_totals, field)
#define VITAL(field)  offsetof(struct ruby_figures, vitals.field)
#define USED(field)   offsetof(struct ruby_figures, memory.field)

// clang-format off
static const struct family sample_families[] = {
    {"rbloupe_samples_total", "counter", "Samples taken.", {{"", TOTAL(taken)}}},
    {"rbloupe_samples_recognised_total", "counter", "Samples whose stack the kernel knew whole.",
     {{"", TOTAL(recognised)}}},
    {"rbloupe_samples_lost_total", "counter", "Samples that reached no profile.",
     {{"reason=\"ring_full\"", TOTAL(lost_ring_full)},
      {"reason=\"process_gone\"", TOTAL(lost_process_gone)}}},
    {"rbloupe_samples_truncated_total", "counter", "Samples with frames left out.",
     {{"reason=\"too_deep\"", TOTAL(truncated)}}},
    {"rbloupe_samples_unnamed_total", "counter", "Samples with a frame that could not be named.",
     {{"reason=\"unreadable\"", TOTAL(unnamed_unreadable)},
      {"reason=\"torn\"", TOTAL(unnamed_torn)},
      {"reason=\"code_gone\"", TOTAL(unnamed_code_gone)},
      {"reason=\"over_budget\"", TOTAL(unnamed_over_budget)},
      {"reason=\"stalled\"", TOTAL(unnamed_stalled)}}},
};

static const struct family history_families[] = {
    {"rbloupe_history_bytes", "gauge", "Disk that the history takes.", {{"", STORED(bytes)}}},
    {"rbloupe_history_faults_total", "counter", "Faults that the history went on after.",
     {{"reason=\"write_failed\"", STORED(failed_writes)},
      {"reason=\"damaged_file\"", STORED(damaged_files)},
      {"reason=\"clock_step\"", STORED(clock_steps)}}},
};

static const struct family push_families[] = {
    {"rbloupe_push_sent_total", "counter", "Profiles that the server took.", {{"", PUSHED(sent)}}},
    {"rbloupe_push_retries_total", "counter", "Attempts that failed, to be made again.",
     {{"", PUSHED(retries)}}},
    {"rbloupe_push_dropped_total", "counter", "Profiles that will never be pushed.",
     {{"reason=\"rejected\"", PUSHED(dropped_rejected)},
      {"reason=\"backlog_full\"", PUSHED(dropped_backlog_full)},
      {"reason=\"too_old\"", PUSHED(dropped_too_old)}}},
    {"rbloupe_push_backlog_bytes", "gauge", "Profiles that wait to be pushed.",
     {{"", PUSHED(backlog_bytes)}}},
    {"rbloupe_push_behind_seconds", "gauge", "Age of the oldest window that is still to be pushed.",
     {{"", PUSHED(behind_seconds)}}},
    {"rbloupe_push_failing_streams", "gauge", "Pairs of service and type whose last attempt failed.",
     {{"", PUSHED(failing_streams)}}},
};

static const struct family coverage_families[] = {
    {"rbloupe_coverage_cpu_seconds_total", "counter", "CPU time of reading and keeping coverage.",
     {{"", 0}}},
};

static const struct family usage_families[] = {
    {"process_cpu_seconds_total", "counter", "CPU time of the daemon.",
     {{"", offsetof(struct usage, cpu_ns)}}},
    {"process_resident_memory_bytes", "gauge", "Resident memory of the daemon.",
     {{"", offsetof(struct usage, resident_bytes)}}},
};

static const struct family memory_families[] = {
    {"rbloupe_memory_limit_bytes", "gauge", "What --max-memory allows.", {{"", MEMORY(limit)}}},
    {"rbloupe_memory_claimed_bytes", "gauge", "Memory set aside for profiles and replies.",
     {{"", MEMORY(claimed)}}},
    {"rbloupe_allocator_used_bytes", "gauge", "Memory that was allocated and not yet freed.",
     {{"", MEMORY(allocator_used)}}},
    {"rbloupe_allocator_free_bytes", "gauge", "Free space in the allocator's heaps, resident or not.",
     {{"", MEMORY(allocator_free)}}},
    {"rbloupe_memory_refusals_total", "counter", "Requests that got 503 for lack of memory.",
     {{"", MEMORY(refused_requests)}}},
    {"rbloupe_memory_evictions_total", "counter", "What was given up to make room.",
     {{"kind=\"kept_profile\"", MEMORY(kept_profiles)},
      {"kind=\"slow_reply\"", MEMORY(slow_replies)}}},
};

static const struct family ruby_families[] = {
    {"rbloupe_ruby_resident_memory_bytes", "gauge", "Resident memory.",
     {{"", USED(resident_bytes)}}},
    {"rbloupe_ruby_private_memory_bytes", "gauge", "Resident memory that no other process maps.",
     {{"", USED(private_bytes)}}},
    {"rbloupe_ruby_threads", "gauge", "Ruby threads, of all Ractors.", {{"", VITAL(threads)}}},
    {"rbloupe_ruby_heap_slots", "gauge", "Object slots in the heap, used or free.",
     {{"", VITAL(heap_slots)}}},
    {"rbloupe_ruby_heap_live_slots", "gauge", "Object slots in use, by garbage too until it is swept.",
     {{"", VITAL(live_slots)}}},
    {"rbloupe_ruby_allocations_total", "counter", "Objects allocated.", {{"", VITAL(allocations)}}},
    {"rbloupe_ruby_gc_runs_total", "counter", "Garbage collections.",
     {{"kind=\"minor\"", VITAL(minor_collections)}, {"kind=\"major\"", VITAL(major_collections)}}},
    {"rbloupe_ruby_gc_seconds_total", "counter", "CPU time of the garbage collector.",
     {{"", VITAL(gc_time_ns)}}},
};
// clang-format on

static void append_header(GString *body, const struct family *family)
{
    g_string_append_printf(body, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help,
                           family->name, family->type);
}

static void append_series(GString *body, const struct family *family, const char *labels,
                          const void *figures)
{
    for (size_t i = 0; i < MAX_SERIES && family->series[i].label; i++) {
        const char *label = family->series[i].label;
        const int64_t value = *(const int64_t *)((const char *)figures + family->series[i].offset);

        if (value < 0)
            continue;
        g_string_append(body, family->name);
        if (*labels || *label)
            g_string_append_printf(body, "{%s%s%s}", labels, *labels && *label ? "," : "", label);
        if (g_str_has_suffix(family->name, "_seconds_total"))
            g_string_append_printf(body, " %" PRId64 ".%09" PRId64 "\n", value / NS_PER_SECOND,
                                   value % NS_PER_SECOND);
        else
            g_string_append_printf(body, " %" PRId64 "\n", value);
    }
}

static void append_families(GString *body, const struct family *families, size_t count,
                            const void *figures)
{
    for (size_t i = 0; i < count; i++) {
        append_header(body, &families[i]);
        append_series(body, &families[i], "", figures);
    }
}

// Without `process`: a title that changes with each job would start a new series each time.
static char *describe_labels(const struct labels *labels)
{
    GString *text = g_string_new(NULL);

    for (size_t i = 0; i < labels->count; i++) {
        if (g_str_equal(labels->items[i].key, "process"))
            continue;
        g_autofree char *value = text_printable(labels->items[i].value);

        g_string_append_printf(text, "%s%s=\"", text->len ? "," : "", labels->items[i].key);
        for (const char *c = value; *c; c++) {
            if (*c == '"' || *c == '\\')
                g_string_append_c(text, '\\');
            g_string_append_c(text, *c);
        }
        g_string_append_c(text, '"');
    }
    return g_string_free(text, FALSE);
}

static void append_statuses(GString *body, const GPtrArray *reports)
{
    static const struct family family = {
        .name = "rbloupe_processes", .type = "gauge", .help = "Ruby processes in scope."};

    append_header(body, &family);
    for (enum process_status status = PROCESS_PROFILING; status <= PROCESS_UNREADABLE; status++) {
        unsigned count = 0;
        for (guint i = 0; i < reports->len; i++)
            count += ((const struct process_report *)reports->pdata[i])->status == status;
        g_string_append_printf(body, "%s{status=\"%s\"} %u\n", family.name,
                               process_status_name(status), count);
    }
}

static void append_rubies(GString *body, const GPtrArray *reports, struct memory_meter *meter)
{
    g_autofree struct process_memory *memory = memory_meter_read(meter, reports);
    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < reports->len; i++)
        g_ptr_array_add(
            labels, describe_labels(((const struct process_report *)reports->pdata[i])->labels));
    for (size_t f = 0; f < G_N_ELEMENTS(ruby_families); f++) {
        append_header(body, &ruby_families[f]);
        for (guint i = 0; i < reports->len; i++) {
            const struct process_report *report = reports->pdata[i];

            append_series(body, &ruby_families[f], labels->pdata[i],
                          &(struct ruby_figures){memory[i], report->vitals});
        }
    }
}

static void append_keeping(GString *body, const struct http_context *context)
{
    if (context->history) {
        const struct store_totals totals = store_totals(context->history->store);
        append_families(body, history_families, G_N_ELEMENTS(history_families), &totals);
    }
    if (context->pusher) {
        const struct push_totals totals = pusher_totals(context->pusher);
        append_families(body, push_families, G_N_ELEMENTS(push_families), &totals);
    }
}

static void append_memory(GString *body, const struct memory_losses *losses)
{
    const struct mallinfo2 allocator = mallinfo2();
    const struct memory_figures figures = {
        .limit = memory_budget_limit(),
        .claimed = memory_budget_claimed(),
        // A large block has a mapping of its own, outside the heaps.
        .allocator_used = (int64_t)(allocator.uordblks + allocator.hblkhd),
        .allocator_free = (int64_t)allocator.fordblks,
        .refused_requests = losses->refused_requests,
        .kept_profiles = losses->kept_profiles,
        .slow_replies = losses->slow_replies,
    };

    append_families(body, memory_families, G_N_ELEMENTS(memory_families), &figures);
}

struct reply metrics_route(const struct request *request)
{
    g_autoptr(GPtrArray) reports = sampler_list_processes(request->context->sampler);
    const struct sampler_totals totals = sampler_totals(request->context->sampler);
    const struct usage usage = {
        .cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID),
        .resident_bytes = procfs_status_number(getpid(), "VmRSS") * 1024,
    };
    GString *body = g_string_new(NULL);

    append_families(body, sample_families, G_N_ELEMENTS(sample_families), &totals);
    append_families(body, usage_families, G_N_ELEMENTS(usage_families), &usage);
    append_memory(body, &request->context->memory_losses);
    append_keeping(body, request->context);
    if (request->context->coverage)
        append_families(body, coverage_families, G_N_ELEMENTS(coverage_families),
                        &(int64_t){coverage_watch_cpu_ns(request->context->coverage)});
    append_statuses(body, reports);
    append_rubies(body, reports, request->context->meter);
    return (struct reply){
        .status = HTTP_OK,
        .content_type = "text/plain; version=0.0.4; charset=utf-8",
        .body = g_string_free_to_bytes(body),
    };
}
