// Usage: replay_history STACKS.pprof DIRECTORY RELEASE WORKERS
// Draws the windows of five minutes of busy workers from a profile's stacks, as one release of the
// app, and writes them as history does: DIRECTORY/10s-N, 5m, and 1h, which holds them twelve times.
// Prints each method's self and total samples in the five minutes.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "format/pprof_reader.h"
#include "store/merge.h"

#define WINDOWS         30
#define TWELFTHS        12
#define THREADS         5
#define MEAN_DEPTH      150
#define RATE            99
#define WINDOW_SECONDS  10
#define PIDS_OF_RELEASE 1000

struct source {
    const struct profile *profile;
    const char *release;
    uint32_t workers;
    GArray *draws;      // of uint32_t: a row for each sample
    GPtrArray *stacks;  // by row: its frames in this release, leaf first
    GHashTable *labels; // by a row's labels: an array of those of each thread
    int64_t *counts;    // by row
};

// As when gems are bundled with the app, every path changes. Middleware makes up the depth.
static GPtrArray *move_stack(const struct source *source, uint32_t stack, int64_t more_callers)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(source->profile));
    GPtrArray *frames = g_ptr_array_new();

    for (; stack != STACK_EMPTY; stack = nodes[stack].parent) {
        const struct function *old = nodes[stack].frame->function;
        g_autofree char *file =
            *old->file == '/' ? g_strconcat("/srv/releases/", source->release, old->file, NULL)
                              : g_strdup(old->file);

        g_ptr_array_add(frames, (void *)frame_get(function_get(old->name, file, old->first_line),
                                                  nodes[stack].frame->line));
    }
    for (int64_t i = 0; i < more_callers; i++) {
        g_autofree char *name = g_strdup_printf("Middleware%" PRId64 "#call", i);

        g_ptr_array_add(frames, (void *)frame_get(function_get(name, "middleware.rb", 1), 2));
    }
    return frames;
}

static int64_t mean_depth(const struct profile *profile)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(profile));
    int64_t frames = 0;

    for (size_t i = 0; i < profile_row_count(profile); i++)
        frames += profile_row(profile, i)->count * nodes[profile_row(profile, i)->stack].depth;
    return frames / MAX(profile_total_count(profile), 1);
}

static const struct labels *labels_of_thread(const struct source *source, const struct labels *old,
                                             uint32_t thread)
{
    GPtrArray *sets = g_hash_table_lookup(source->labels, old);

    if (!sets) {
        sets = g_ptr_array_new();
        g_hash_table_insert(source->labels, (void *)old, sets);
    }
    for (guint i = sets->len; i <= thread; i++) {
        g_autofree char *pid = g_strdup_printf(
            "%" PRId64, PIDS_OF_RELEASE * g_ascii_strtoll(source->release, NULL, 10) + i / THREADS);
        g_autofree char *process = g_strdup_printf("puma: cluster worker %u", i / THREADS);
        g_autofree char *name = g_strdup_printf("puma srv tp %03u", i % THREADS + 1);

        g_ptr_array_add(
            sets, (void *)labels_with(labels_with(labels_with(old, "pid", pid), "process", process),
                                      "thread", name));
    }
    return sets->pdata[thread];
}

static GBytes *merge_and_write(const GPtrArray *parts, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    GBytes *file = merge_parts(parts, (struct cancel){0}, &(bool){0});

    if (!file || !g_file_set_contents_full(path, g_bytes_get_data(file, NULL),
                                           (gssize)g_bytes_get_size(file), G_FILE_SET_CONTENTS_NONE,
                                           0600, NULL))
        g_error("cannot write %s", path);
    return file;
}

static GBytes *write_window(const struct source *source, GRand *random, const char *directory,
                            int number)
{
    const int64_t period = NS_PER_SECOND / RATE;
    g_autoptr(profile_t) window = profile_new(
        &(struct profile_header){&profile_types[PROFILE_CPU], period, clock_epoch_ms() * NS_PER_MS,
                                 WINDOW_SECONDS * NS_PER_SECOND});
    g_autoptr(GPtrArray) parts = parts_new();
    g_autofree char *name = g_strdup_printf("10s-%d", number);

    for (uint32_t i = 0; i < source->workers * RATE * WINDOW_SECONDS; i++) {
        const uint32_t row = g_array_index(source->draws, uint32_t,
                                           g_rand_int_range(random, 0, (gint32)source->draws->len));
        const GPtrArray *frames = source->stacks->pdata[row];
        const struct labels *labels = labels_of_thread(
            source, profile_row(source->profile, row)->labels, i % (source->workers * THREADS));

        source->counts[row]++;
        profile_add(window, &(struct sample){.count = 1,
                                             .weight = period,
                                             .labels = labels,
                                             .depth = frames->len,
                                             .frames = (const struct frame *const *)frames->pdata});
    }
    g_ptr_array_add(parts, part_of_profile(window));
    return merge_and_write(parts, directory, name);
}

static void print_methods(const struct source *source)
{
    g_autoptr(GHashTable) methods = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    GHashTableIter each;
    struct method {
        int64_t self;
        int64_t total;
        guint last_row; // plus 1
    };

    for (guint row = 0; row < source->stacks->len; row++) {
        const GPtrArray *frames = source->stacks->pdata[row];

        for (guint i = 0; i < frames->len; i++) {
            const char *name = ((const struct frame *)frames->pdata[i])->function->name;
            struct method *method = g_hash_table_lookup(methods, name);

            if (!method) {
                method = g_new0(struct method, 1);
                g_hash_table_insert(methods, (void *)name, method);
            }
            method->self += i == 0 ? source->counts[row] : 0;
            method->total += method->last_row != row + 1 ? source->counts[row] : 0;
            method->last_row = row + 1;
        }
    }
    g_hash_table_iter_init(&each, methods);
    for (void *name, *method; g_hash_table_iter_next(&each, &name, &method);)
        printf("%" PRId64 "\t%" PRId64 "\t%s\n", ((const struct method *)method)->self,
               ((const struct method *)method)->total, (const char *)name);
}

int main(int count, char **arguments)
{
    g_autoptr(GBytes) file = count == 5 ? file_read(arguments[1], PPROF_MAX_SIZE, NULL) : NULL;
    g_autoptr(profile_t) profile = NULL;

    if (!file || !pprof_read(file, &(struct pprof_reading){0}, &profile, NULL))
        g_error("usage: replay_history STACKS.pprof DIRECTORY RELEASE WORKERS");
    profile_drop_labels(profile, (const char *const[]){"pid", "process", "thread", NULL});

    g_autofree int64_t *counts = g_new0(int64_t, profile_row_count(profile));
    const struct source source = {profile,
                                  arguments[3],
                                  (uint32_t)g_ascii_strtoull(arguments[4], NULL, 10),
                                  g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                                  g_ptr_array_new(),
                                  g_hash_table_new(NULL, NULL),
                                  counts};
    const int64_t more_callers = MEAN_DEPTH - mean_depth(profile);
    for (uint32_t row = 0; row < profile_row_count(profile); row++) {
        g_ptr_array_add(source.stacks,
                        move_stack(&source, profile_row(profile, row)->stack, more_callers));
        for (int64_t i = 0; i < profile_row(profile, row)->count; i++)
            g_array_append_val(source.draws, row);
    }

    g_autoptr(GRand) random = g_rand_new();
    g_autoptr(GPtrArray) windows = parts_new();
    for (int i = 0; i < WINDOWS; i++) {
        g_autoptr(GBytes) window = write_window(&source, random, arguments[2], i);

        g_ptr_array_add(windows, part_of_content(window));
    }

    g_autoptr(GBytes) twelfth = merge_and_write(windows, arguments[2], "5m");
    g_autoptr(GPtrArray) twelfths = parts_new();
    for (int i = 0; i < TWELFTHS; i++)
        g_ptr_array_add(twelfths, part_of_content(twelfth));
    g_bytes_unref(merge_and_write(twelfths, arguments[2], "1h"));
    print_methods(&source);
    return EXIT_SUCCESS;
}
