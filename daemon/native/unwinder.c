#include "native/unwinder.h"

#include "base/clock.h"
#include "base/memory_budget.h"
#include "bpf/walk/identity.h"
#include "native/fetch.h"
#include "native/library.h"
#include "process/procfs.h"

// If what is in use does not fit, reading it all again for each sample would stall the sampler.
#define FLUSH_INTERVAL_NS (10 * NS_PER_SECOND)
#define MAX_KERNEL_FRAMES 65536
// A fetch that fails may have kept the sampler waiting for a second. Each further one doubles this.
#define FIRST_REST_NS (2 * NS_PER_SECOND)
#define MAX_REST_NS   (64 * NS_PER_SECOND)
#define MAX_FAILURES  4096
#define MAX_FETCHES   16

struct failure {
    int64_t retry_ns;
    int64_t rest_ns;
};

struct native_unwinder {
    GHashTable *libraries; // by file
    GHashTable *failures;  // by file and family, since the fault may be that family's alone
    GHashTable *fetches;   // likewise: those that the sampler stopped waiting for
    struct cancel hurry;
    size_t bytes;
    size_t max_bytes;
    int64_t flush_due_ns;
    struct symbols *kernel;
    GHashTable *kernel_frames; // by address
    const struct frame *truncated;
};

// Compared as a whole.
struct function_id {
    const struct library *library;
    uint64_t start;
};

static void discard_fetch(void *fetch)
{
    g_auto(library_files_t) files = {-1, -1, -1};

    fetch_finish(fetch, &files);
}

struct native_unwinder *native_unwinder_new(struct symbols *kernel, struct cancel hurry)
{
    struct native_unwinder *unwinder = g_new(struct native_unwinder, 1);

    *unwinder = (struct native_unwinder){
        .libraries = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)library_close),
        .failures = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .fetches = g_hash_table_new_full(NULL, NULL, NULL, discard_fetch),
        .hurry = hurry,
        .max_bytes = (size_t)memory_budget_limit() / 16 * 3,
        .kernel = kernel,
        .kernel_frames = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)frame_unref),
        .truncated = frame_get_marker(FRAME_TRUNCATED),
    };
    return unwinder;
}

void native_unwinder_free(struct native_unwinder *unwinder)
{
    if (!unwinder)
        return;
    g_hash_table_unref(unwinder->libraries);
    g_hash_table_unref(unwinder->failures);
    g_hash_table_unref(unwinder->fetches);
    g_hash_table_unref(unwinder->kernel_frames);
    symbols_free(unwinder->kernel);
    frame_unref(unwinder->truncated);
    g_free(unwinder);
}

static const struct frame *kernel_frame(const struct native_unwinder *unwinder, uint64_t address)
{
    const struct frame *frame =
        g_hash_table_lookup(unwinder->kernel_frames, GSIZE_TO_POINTER(address));

    if (frame)
        return frame;

    // Its addresses are secret, and never shown.
    const char *name = symbols_find(unwinder->kernel, address);
    const struct function *function = function_get(name ? name : "(kernel)", FRAME_KERNEL_FILE, 0);
    frame = frame_get(function, 0);
    function_unref(function);
    g_hash_table_insert(unwinder->kernel_frames, GSIZE_TO_POINTER(address), (void *)frame);
    return frame;
}

static uint32_t add_kernel(const struct native_unwinder *unwinder, const struct raw_native *native,
                           const struct frame **frames)
{
    uint32_t depth = 0;

    for (uint32_t i = 0; i < MIN(native->kernel_depth, RAW_MAX_KERNEL_FRAMES); i++) {
        // A return address may be the first of the next function.
        frames[depth] = kernel_frame(unwinder, native->kernel[i] - (i > 0));
        depth += depth == 0 || frames[depth] != frames[depth - 1];
    }
    return depth;
}

static uint64_t file_key(const struct mapping *mapping)
{
    return identity_mix(identity_mix(1, mapping->device), mapping->inode);
}

static void note_failure(GHashTable *failures, void *key)
{
    const struct failure *last = g_hash_table_lookup(failures, key);
    const int64_t rest_ns = last ? MIN(2 * last->rest_ns, MAX_REST_NS) : FIRST_REST_NS;
    const struct failure failure = {clock_now_ns() + rest_ns, rest_ns};

    if (!last && g_hash_table_size(failures) >= MAX_FAILURES)
        g_hash_table_remove_all(failures);
    g_hash_table_insert(failures, key, g_memdup2(&failure, sizeof(failure)));
}

static gboolean has_ended(void *key G_GNUC_UNUSED, void *fetch, void *data G_GNUC_UNUSED)
{
    return fetch_has_ended(fetch);
}

static bool has_room_for_fetch(GHashTable *fetches)
{
    // Nobody comes back for those of a process that has gone.
    if (g_hash_table_size(fetches) >= MAX_FETCHES)
        g_hash_table_foreach_remove(fetches, has_ended, NULL);
    return g_hash_table_size(fetches) < MAX_FETCHES;
}

// NULL while it is under way, too.
static struct library *fetch_library(struct native_unwinder *unwinder,
                                     const struct native_process *process,
                                     const struct mapping *mapping)
{
    void *key =
        GSIZE_TO_POINTER(identity_mix(file_key(mapping), (uintptr_t)process->memory->account));
    const struct failure *failure = g_hash_table_lookup(unwinder->failures, key);
    struct fetch *fetch = g_hash_table_lookup(unwinder->fetches, key);
    struct read_work work;

    if ((failure && clock_now_ns() < failure->retry_ns) ||
        !(fetch ? fetch_has_ended(fetch) : has_room_for_fetch(unwinder->fetches)) ||
        !read_work_begin(&work, process->memory->account))
        return NULL;
    if (!fetch) {
        fetch = fetch_start(process->memory->pid, mapping);
        g_hash_table_insert(unwinder->fetches, key, fetch);
        fetch_wait(fetch, unwinder->hurry);
    }

    struct library *library = NULL;
    if (fetch_has_ended(fetch)) {
        g_auto(library_files_t) files = {-1, -1, -1};

        g_hash_table_steal(unwinder->fetches, key);
        library = fetch_finish(fetch, &files) ? library_open(mapping, &files) : NULL;
        if (library)
            g_hash_table_remove(unwinder->failures, key);
        else if (procfs_is_alive(
                     process->memory->pid)) // one fork's exit says nothing of the others
            note_failure(unwinder->failures, key);
    }
    read_work_end(&work);
    return library;
}

// NULL for generated code. The library's open descriptor keeps its inode from being reused.
static const struct site *find_site(struct native_unwinder *unwinder,
                                    const struct native_process *process, uint64_t address,
                                    struct function_id *function)
{
    const struct mapping *mapping =
        address ? code_map_find(process->code_map, process->memory, address) : NULL;

    *function = (struct function_id){0};
    if (!mapping)
        return NULL;

    void *key = GSIZE_TO_POINTER(file_key(mapping));
    struct library *library = g_hash_table_lookup(unwinder->libraries, key);
    const size_t before = library ? library_bytes(library) : 0;
    if (!library) {
        library = unwinder->bytes < 2 * unwinder->max_bytes
                      ? fetch_library(unwinder, process, mapping)
                      : NULL;
        if (!library)
            return NULL;
        g_hash_table_insert(unwinder->libraries, key, library);
    }

    const struct site *site = library_site(library, mapping, address);
    unwinder->bytes += library_bytes(library) - before;
    *function = (struct function_id){library, site->function};
    return site;
}

static bool is_among(const struct function_id *function, const struct function_id *others,
                     size_t count)
{
    for (size_t i = 0; i < count && function->start; i++) {
        if (function->library == others[i].library && function->start == others[i].start)
            return true;
    }
    return false;
}

// The bounds, as functions.
struct limits {
    struct function_id leaf_method;
    struct function_id loops[NATIVE_MAX_LOOPS];
    struct function_id methods[NATIVE_MAX_METHODS];
};

static struct limits find_limits(struct native_unwinder *unwinder,
                                 const struct native_process *process,
                                 const struct native_bounds *bounds)
{
    struct limits limits;

    find_site(unwinder, process, bounds->leaf_method, &limits.leaf_method);
    for (size_t i = 0; i < NATIVE_MAX_LOOPS; i++)
        find_site(unwinder, process, bounds->loops[i], &limits.loops[i]);
    for (size_t i = 0; i < NATIVE_MAX_METHODS; i++)
        find_site(unwinder, process, bounds->methods[i], &limits.methods[i]);
    return limits;
}

static bool is_inside(const struct elf_range *range, uint64_t address)
{
    return address - range->start < range->size;
}

static uint32_t add_user(struct native_unwinder *unwinder, const struct native_process *process,
                         const struct raw_native *native, const struct native_bounds *bounds,
                         const struct frame **frames)
{
    const struct limits limits = find_limits(unwinder, process, bounds);
    struct cfi_state state = cfi_state_of(native);
    uint32_t depth = 0;
    uint32_t outside = 0; // the depth up to the last frame that is not the interpreter's

    for (bool has_returned = false; state.ip; depth++) {
        struct function_id function;
        const struct site *site = find_site(unwinder, process, state.ip - has_returned, &function);

        // Generated code is where Ruby's frames take over. A library that could not be read is not.
        if (!site && (!bounds->runs_ruby ||
                      code_map_find(process->code_map, process->memory, state.ip - has_returned)))
            frames[depth++] = unwinder->truncated;
        if (!site)
            break;
        frames[depth] = site->frame;
        if (is_among(&function, &limits.leaf_method, 1))
            return depth + 1;
        if (is_among(&function, limits.loops, NATIVE_MAX_LOOPS)) {
            depth = MAX(depth, 1);
            break;
        }
        if (is_among(&function, limits.methods, NATIVE_MAX_METHODS))
            break;
        outside = is_inside(&bounds->interpreter, state.ip) ? outside : depth + 1;
        if (depth + 1 == NATIVE_MAX_USER_FRAMES || !site->has_step ||
            !cfi_take_step(&site->step, &state)) {
            frames[depth + 1] = unwinder->truncated;
            return depth + 2;
        }
        has_returned = !site->step.is_signal_frame;
    }
    // An extension's method has jumped on and left no frame. What lies beyond only called it.
    return bounds->leaf_method && !is_inside(&bounds->interpreter, bounds->leaf_method) && outside
               ? outside
               : depth;
}

uint32_t native_unwind(struct native_unwinder *unwinder, const struct native_process *process,
                       const struct raw_native *native, const struct native_bounds *bounds,
                       const struct frame *frames[NATIVE_MAX_FRAMES])
{
    if (unwinder->bytes > unwinder->max_bytes && clock_now_ns() >= unwinder->flush_due_ns) {
        unwinder->flush_due_ns = clock_now_ns() + FLUSH_INTERVAL_NS;
        g_hash_table_remove_all(unwinder->libraries);
        unwinder->bytes = 0;
    }
    if (g_hash_table_size(unwinder->kernel_frames) > MAX_KERNEL_FRAMES)
        g_hash_table_remove_all(unwinder->kernel_frames);

    const uint32_t depth = add_kernel(unwinder, native, frames);
    return depth + add_user(unwinder, process, native, bounds, frames + depth);
}
