#include "sampler/targets.h"

#include <malloc.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/memory_budget.h"
#include "process/procfs.h"
#include "process/shared_pages.h"
#include "process/shortage.h"
#include "sampler/opener.h"
#include "sampler/revision_watch.h"

// A VM boots within milliseconds of being mapped, unless its host starts it at leisure.
#define MIN_RETRY_NS     NS_PER_MS
#define MAX_RETRY_NS     (500 * NS_PER_MS)
#define REFUSED_RETRY_NS (10 * NS_PER_SECOND)
#define MAX_BIRTH_NS     (5 * NS_PER_SECOND)
// A booting VM fails the proof too, but not for this long.
#define BOOT_GRACE_NS (200 * NS_PER_MS)
// An attempt that takes more CPU time than any Ruby's is followed by a rest many times as long.
#define COSTLY_ATTEMPT_NS (50 * NS_PER_MS)
#define REST_PER_COST     10
// Longer than any sample waits for a drain that is on time.
#define LATE_NS (3 * NS_PER_SECOND / 2)
// Once the names of processes that have gone come to this, the memory goes back to the system.
#define TRIM_BYTES (4U << 20)
// Names may take one part in so many of the limit on memory.
#define NAMES_PART 4

struct targets {
    struct kernel *kernel;
    struct opener *opener;
    struct target_budgets budgets;
    struct labeller_context labelling;
    bool can_lend_names;
    GHashTable *by_pid;
    GHashTable *waiting;     // the pids of those that are not profiled
    GHashTable *opening;     // by pid: whether there has been news of it since a worker was asked
    GHashTable *suspects;    // pids to look at in the next update
    GHashTable *parents;     // of the forks since the last update, by child
    GHashTable *departed;    // pids that may have been Rubies, whose forks may be in the next news
    int64_t unborn_until_ns; // how long `parents` may keep forks that were not complete; or 0
    bool rescan;
    uint64_t last_vm_id;
    uint64_t version;
    size_t untrimmed_bytes; // of names, at their most since memory was last given back
};

static void *key_of(pid_t pid)
{
    return GINT_TO_POINTER(pid);
}

static struct target *find(const struct targets *targets, pid_t pid)
{
    return g_hash_table_lookup(targets->by_pid, key_of(pid));
}

static void forget(struct targets *targets, pid_t pid)
{
    g_hash_table_add(targets->departed, key_of(pid));
    g_hash_table_remove(targets->waiting, key_of(pid));
    targets->version += g_hash_table_remove(targets->by_pid, key_of(pid));
}

static void on_mapped_code(void *data, pid_t pid, const struct mapping *mapping)
{
    struct targets *targets = data;
    struct target *target = find(targets, pid);

    if (target)
        code_map_invalidate(&target->code_map);
    if (!ruby_could_be_in(mapping))
        return;
    // It may have forked and exited before we could look.
    if (!kernel_scope_contains(targets->kernel, pid) || !procfs_has_pid(pid))
        g_hash_table_add(targets->departed, key_of(pid));
    else if (!target || !target->instance)
        g_hash_table_add(targets->suspects, key_of(pid));
}

static void on_forked(void *data, pid_t parent, pid_t child)
{
    const struct targets *targets = data;

    g_hash_table_insert(targets->parents, key_of(child), key_of(parent));
}

static void on_left_image(void *data, pid_t pid)
{
    const struct targets *targets = data;

    if (find(targets, pid) || g_hash_table_contains(targets->opening, key_of(pid)))
        g_hash_table_add(targets->suspects, key_of(pid));
}

static void on_missed_news(void *data)
{
    targets_rescan(data);
}

const struct news_listener targets_listener = {
    .mapped_code = on_mapped_code,
    .forked = on_forked,
    .left_image = on_left_image,
    .missed_news = on_missed_news,
};

static void release_target(void *target)
{
    target_free(target);
}

struct targets *targets_new(struct kernel *kernel, GError **error)
{
    struct opener *opener = opener_new(error);

    if (!opener)
        return NULL;

    struct targets *targets = g_new0(struct targets, 1);

    targets->kernel = kernel;
    targets->opener = opener;
    targets->labelling = (struct labeller_context){revision_pool_new(), version_log_new()};
    targets->budgets.names = code_caches_new((size_t)memory_budget_limit() / NAMES_PART);
    targets->budgets.callers = known_callers_new(kernel_known_callers(kernel));
    targets->can_lend_names = shared_pages_are_visible();
    targets->opening = g_hash_table_new(NULL, NULL);
    targets->by_pid = g_hash_table_new_full(NULL, NULL, NULL, release_target);
    targets->waiting = g_hash_table_new(NULL, NULL);
    targets->suspects = g_hash_table_new(NULL, NULL);
    targets->parents = g_hash_table_new(NULL, NULL);
    targets->departed = g_hash_table_new(NULL, NULL);
    return targets;
}

void targets_free(struct targets *targets)
{
    if (!targets)
        return;
    g_hash_table_unref(targets->departed);
    g_hash_table_unref(targets->parents);
    g_hash_table_unref(targets->suspects);
    g_hash_table_unref(targets->waiting);
    g_hash_table_unref(targets->by_pid);
    g_hash_table_unref(targets->opening);
    code_caches_free(targets->budgets.names);
    known_callers_free(targets->budgets.callers);
    version_log_free(targets->labelling.ended);
    revision_pool_free(targets->labelling.revision_pool);
    opener_free(targets->opener);
    g_free(targets);
}

void targets_rescan(struct targets *targets)
{
    targets->rescan = true;
}

void targets_resume(struct targets *targets, int64_t stall_ns)
{
    read_budget_charge_stall(&targets->budgets.reads, stall_ns);
    targets_rescan(targets);
}

int targets_fd(const struct targets *targets)
{
    return opener_fd(targets->opener);
}

static gboolean runs_vm(void *key G_GNUC_UNUSED, void *target, void *vm_id)
{
    return ((const struct target *)target)->vm_id == GPOINTER_TO_SIZE(vm_id);
}

static int64_t retry_time(const struct target *target, int64_t now, int64_t most)
{
    return now + CLAMP((now - target->found_ns) / 8, MIN_RETRY_NS, most);
}

// A fork is sampled at once, but counts as starting for as long as it may only be about to exec.
static void check_fork(struct targets *targets, struct target *target)
{
    void *key = key_of(target->ruby.memory.pid);

    if (target_runs_own_vm(target)) {
        target->status = PROCESS_PROFILING;
        targets->version++;
        g_hash_table_remove(targets->waiting, key);
    } else {
        target->status = PROCESS_STARTING;
        target->next_attempt_ns = retry_time(target, clock_now_ns(), MAX_RETRY_NS);
        g_hash_table_add(targets->waiting, key);
    }
}

// A fork was registered by the kernel, and shares its VM's description with its relatives.
static struct target *adopt(struct targets *targets, pid_t pid,
                            const struct registration *registration)
{
    struct target *parent =
        find(targets, registration->fork_site.parent
                          ? (pid_t)registration->fork_site.parent
                          : GPOINTER_TO_INT(g_hash_table_lookup(targets->parents, key_of(pid))));
    struct target *relative =
        parent && parent->vm_id == registration->vm_id
            ? parent
            : g_hash_table_find(targets->by_pid, runs_vm, GSIZE_TO_POINTER(registration->vm_id));

    if (!relative)
        return NULL;

    struct target *target = target_new(pid, &targets->budgets, &targets->labelling);
    log_debug("process %d is a fork of the VM of process %d", pid, relative->ruby.memory.pid);
    target_set_profiled(target, relative->ruby.vm, registration);
    target_join_family(target, relative, targets->can_lend_names && relative == parent);
    target_inherit(target, relative);
    targets->version++;
    forget(targets, pid);
    g_hash_table_insert(targets->by_pid, key_of(pid), target);
    check_fork(targets, target);
    return target;
}

struct target *targets_find(struct targets *targets, const struct raw_sample *sample)
{
    const pid_t pid = (pid_t)sample->pid;
    struct target *target = find(targets, pid);
    const int64_t now_ns = clock_now_ns();

    if (now_ns - (int64_t)sample->time_ns > LATE_NS)
        targets->budgets.reads.behind_until_ns = now_ns + LATE_NS;
    if (target && target->instance >= sample->instance)
        return target->instance == sample->instance ? target : NULL;
    // Its exit may have been reported already.
    g_hash_table_add(targets->suspects, key_of(pid));

    struct registration registration;
    if (!kernel_find_registration(targets->kernel, pid, &registration) ||
        registration.instance != sample->instance)
        registration = (struct registration){.instance = sample->instance, .vm_id = sample->vm_id};
    return adopt(targets, pid, &registration);
}

struct target *targets_find_parent(const struct targets *targets, const struct raw_sample *sample)
{
    struct target *parent = sample->parent ? find(targets, (pid_t)sample->parent) : NULL;

    return parent && parent->vm_id == sample->vm_id && parent->instance < sample->instance ? parent
                                                                                           : NULL;
}

// Forks from before we came were opened one by one, in any order.
static bool is_fork_of(const struct target *target, const struct target *parent)
{
    return target->instance && parent->instance && target->parent == parent->ruby.memory.pid &&
           target->ruby.vm->walk.vm == parent->ruby.vm->walk.vm &&
           target->image->bias == parent->image->bias;
}

static void join_family(const struct targets *targets, struct target *target)
{
    struct target *parent = find(targets, target->parent);
    GHashTableIter all;
    void *other;

    if (parent && is_fork_of(target, parent))
        target_join_family(target, parent, targets->can_lend_names);
    g_hash_table_iter_init(&all, targets->by_pid);
    while (g_hash_table_iter_next(&all, NULL, &other)) {
        if (is_fork_of(other, target))
            target_join_family(other, target, targets->can_lend_names);
    }
}

static bool start_profiling(struct targets *targets, struct target *target, struct opening *opening)
{
    const pid_t pid = opening->pid;
    const struct registration registration = {
        .instance = (uint64_t)clock_now_ns(),
        .vm_id = ++targets->last_vm_id,
        .layout = opening->vm->walk,
        .gvl = ruby_gvl_layout(opening->vm),
    };

    if (!kernel_register(targets->kernel, pid, &registration)) {
        g_set_error(&opening->error, RBLOUPE_ERROR, ERROR_FAILED,
                    "too many Ruby processes to sample them all");
        return false;
    }
    // The kernel may have seen an exec or exit before there was a registration to remove.
    if (!ruby_vm_is_running(&(struct ruby){{.pid = pid}, opening->vm})) {
        kernel_unregister(targets->kernel, pid);
        g_set_error(&opening->error, RBLOUPE_ERROR, ERROR_NO_PROCESS, "process %d has exited", pid);
        return false;
    }
    log_debug("process %d is profiled, with %s", pid, target->image->mapping.path);
    target_set_profiled(target, opening->vm, &registration);
    labeller_set_revision(target->labeller, opening->directory, opening->revision);
    target->parent = opening->parent;
    join_family(targets, target);
    targets->version++;
    g_hash_table_remove(targets->waiting, key_of(pid));
    return true;
}

static enum process_status status_after(struct target *target, const GError *error, int64_t now)
{
    if (error->code == ERROR_NOT_READY)
        return PROCESS_STARTING;
    if (error->code != ERROR_UNSUPPORTED)
        return PROCESS_UNREADABLE;
    if (!ruby_layout_nearest(&target->image->binary.version))
        return PROCESS_UNSUPPORTED;
    if (!target->unproven_since_ns)
        target->unproven_since_ns = now;
    return now - target->unproven_since_ns < BOOT_GRACE_NS ? PROCESS_STARTING : PROCESS_UNSUPPORTED;
}

static void plan_retry(struct target *target, const struct opening *opening)
{
    const GError *error = opening->error;
    const int64_t now = clock_now_ns();

    target->status = status_after(target, error, now);
    g_autofree char *before = target->reason;
    target->reason = target->status == PROCESS_STARTING && error->code != ERROR_NOT_READY
                         ? g_strdup("its VM is booting")
                         : g_strdup(error->message);
    if (g_strcmp0(before, target->reason) != 0)
        log_debug("process %d is %s: %s", opening->pid, process_status_name(target->status),
                  error->message);
    target->next_attempt_ns =
        retry_time(target, now,
                   target->status == PROCESS_STARTING || opening->was_shortage ? MAX_RETRY_NS
                                                                               : REFUSED_RETRY_NS);
    if (opening->cost_ns > COSTLY_ATTEMPT_NS && target->attempts > 1)
        target->next_attempt_ns += REST_PER_COST * opening->cost_ns;
}

static void set_image(struct targets *targets, struct target *target, struct ruby_image *image)
{
    const struct ruby_image *before = target->image;

    if (!image ||
        (before && before->bias == image->bias && before->mapping.inode == image->mapping.inode &&
         before->mapping.device == image->mapping.device))
        return;
    ruby_image_unref(target->image);
    target->image = ruby_image_ref(image);
    labeller_set_version(target->labeller, &image->binary.version);
    targets->version++;
}

static bool is_no_ruby(const GError *error)
{
    return error && (error->code == ERROR_NOT_RUBY || error->code == ERROR_NO_PROCESS);
}

static void take_opening(struct targets *targets, struct opening *opening)
{
    void *key = key_of(opening->pid);
    struct target *target = find(targets, opening->pid);

    if (g_hash_table_lookup(targets->opening, key))
        g_hash_table_add(targets->suspects, key);
    g_hash_table_remove(targets->opening, key);
    if (target && target->instance) // a fork has been given its pid meanwhile
        return;
    if (!target && !is_no_ruby(opening->error)) {
        target = target_new(opening->pid, &targets->budgets, &targets->labelling);
        g_hash_table_insert(targets->by_pid, key, target);
        g_hash_table_add(targets->waiting, key);
    }
    if (target) {
        target->attempts++;
        set_image(targets, target, opening->image);
        if (opening->vm && start_profiling(targets, target, opening))
            return;
    }
    if (!target || is_no_ruby(opening->error))
        forget(targets, opening->pid);
    else
        plan_retry(target, opening);
}

static void take_openings(struct targets *targets)
{
    while (g_hash_table_size(targets->opening)) {
        g_autoptr(opening_t) opening = opener_take(targets->opener);

        if (!opening)
            return;
        take_opening(targets, opening);
    }
}

// With `is_news`, an answer that is on its way may be out of date.
static void begin_opening(struct targets *targets, pid_t pid, bool is_news)
{
    if (!g_hash_table_contains(targets->opening, key_of(pid))) {
        g_hash_table_insert(targets->opening, key_of(pid), GINT_TO_POINTER(false));
        opener_begin(targets->opener, pid);
    } else if (is_news) {
        g_hash_table_insert(targets->opening, key_of(pid), GINT_TO_POINTER(true));
    }
}

// The kernel's registration of `pid`, if it has one that we can follow.
static struct target *follow_registration(struct targets *targets, pid_t pid)
{
    struct registration registration;
    const bool registered = kernel_find_registration(targets->kernel, pid, &registration);
    struct target *target = find(targets, pid);

    if (target && target->instance && !(registered && registration.instance == target->instance)) {
        kernel_drain(targets->kernel);
        target = find(targets, pid);
    }
    if (!registered)
        return NULL;
    return target && target->instance >= registration.instance ? target
                                                               : adopt(targets, pid, &registration);
}

// Brings one pid up to date, whatever has become of it.
static void examine(struct targets *targets, pid_t pid)
{
    struct target *target = follow_registration(targets, pid);

    if (target) {
        if (ruby_vm_is_running(&target->ruby))
            return;
        // News of an exec comes a moment before the kernel removes the registration itself.
        kernel_unregister(targets->kernel, pid);
        kernel_drain(targets->kernel);
    }
    target = find(targets, pid);
    const bool is_in_scope = kernel_scope_contains(targets->kernel, pid) && procfs_has_pid(pid);
    if (!target || target->instance || !is_in_scope)
        forget(targets, pid);
    if (is_in_scope)
        begin_opening(targets, pid, true);
}

static void suspect_everything(struct targets *targets)
{
    g_autoptr(GArray) pids = procfs_list();
    GHashTableIter known;
    void *key;

    for (guint i = 0; i < pids->len; i++)
        g_hash_table_add(targets->suspects, key_of(g_array_index(pids, pid_t, i)));
    g_hash_table_iter_init(&known, targets->by_pid);
    while (g_hash_table_iter_next(&known, &key, NULL))
        g_hash_table_add(targets->suspects, key);
}

static bool descends_from_ruby(const struct targets *targets, GHashTable *departed, void *pid)
{
    // The bound is for pids that were reused in a circle.
    for (guint i = 0; pid && i < g_hash_table_size(targets->parents); i++) {
        pid = g_hash_table_lookup(targets->parents, pid);
        if (g_hash_table_contains(targets->by_pid, pid) ||
            g_hash_table_contains(targets->opening, pid) ||
            g_hash_table_contains(targets->suspects, pid) || g_hash_table_contains(departed, pid))
            return true;
    }
    return false;
}

// Each of these loops works on a copy of the keys, as looking at one process may change the tables.
static void examine_forks(struct targets *targets)
{
    g_autoptr(GList) children = g_hash_table_get_keys(targets->parents);
    g_autoptr(GHashTable) departed = targets->departed;

    targets->departed = g_hash_table_new(NULL, NULL);
    for (const GList *child = children; child; child = child->next) {
        if (descends_from_ruby(targets, departed, child->data))
            examine(targets, GPOINTER_TO_INT(child->data));
    }
}

// News of a fork comes before the kernel has put the child in scope, and the parent may lose its
// CPU between the two. Such a child is neither known nor being opened after it was examined.
static gboolean is_born(void *child, void *parent, void *data)
{
    const struct targets *targets = data;

    if (!find(targets, GPOINTER_TO_INT(parent)) || find(targets, GPOINTER_TO_INT(child)) ||
        g_hash_table_contains(targets->opening, child))
        return true;
    return !procfs_is_alive(GPOINTER_TO_INT(child));
}

// Returns whether some are left, to be looked at again.
static bool keep_unborn(struct targets *targets)
{
    const int64_t now_ns = clock_now_ns();

    g_hash_table_foreach_remove(targets->parents, is_born, targets);
    if (targets->unborn_until_ns && now_ns > targets->unborn_until_ns)
        g_hash_table_remove_all(targets->parents);
    if (!g_hash_table_size(targets->parents))
        targets->unborn_until_ns = 0;
    else if (!targets->unborn_until_ns)
        targets->unborn_until_ns = now_ns + MAX_BIRTH_NS;
    return targets->unborn_until_ns != 0;
}

static void examine_suspects(struct targets *targets)
{
    g_autoptr(GList) pids = g_hash_table_get_keys(targets->suspects);

    g_hash_table_remove_all(targets->suspects);
    for (const GList *pid = pids; pid; pid = pid->next)
        examine(targets, GPOINTER_TO_INT(pid->data));
}

static int64_t retry_waiting(struct targets *targets)
{
    g_autoptr(GList) pids = g_hash_table_get_keys(targets->waiting);
    int64_t due = INT64_MAX;

    for (const GList *pid = pids; pid; pid = pid->next) {
        struct target *target = g_hash_table_lookup(targets->by_pid, pid->data);
        const bool is_due = target->next_attempt_ns <= clock_now_ns();

        if (is_due && target->instance)
            check_fork(targets, target);
        else if (is_due)
            begin_opening(targets, GPOINTER_TO_INT(pid->data), false);
        if (g_hash_table_contains(targets->waiting, pid->data) &&
            (target->instance || !g_hash_table_contains(targets->opening, pid->data)))
            due = MIN(due, target->next_attempt_ns);
    }
    return due;
}

static void give_back_memory(struct targets *targets)
{
    const size_t bytes = code_caches_bytes(targets->budgets.names);

    targets->untrimmed_bytes = MAX(targets->untrimmed_bytes, bytes);
    if (targets->untrimmed_bytes - bytes < TRIM_BYTES)
        return;
    targets->untrimmed_bytes = bytes;
    malloc_trim(0);
}

int64_t targets_update(struct targets *targets)
{
    const unsigned mark = shortage_mark();

    give_back_memory(targets);
    if (targets->rescan)
        suspect_everything(targets);
    targets->rescan = shortage_since(mark) != 0;
    // Forks come first, while a parent that has since exited is still known.
    examine_forks(targets);
    examine_suspects(targets);

    const int64_t birth_due = keep_unborn(targets) ? clock_now_ns() + MIN_RETRY_NS : INT64_MAX;
    take_openings(targets);

    const int64_t retry_due = retry_waiting(targets);
    const int64_t due = MIN(birth_due, retry_due);
    if (g_hash_table_size(targets->suspects))
        return 0;
    return targets->rescan ? MIN(due, clock_now_ns() + MAX_RETRY_NS) : due;
}

static gboolean awaits_verdict(void *key G_GNUC_UNUSED, void *item, void *data G_GNUC_UNUSED)
{
    const struct target *target = item;

    return target->status == PROCESS_STARTING && target->unproven_since_ns;
}

bool targets_await_verdict(const struct targets *targets)
{
    return g_hash_table_find(targets->by_pid, awaits_verdict, NULL) != NULL;
}

bool targets_are_opening(const struct targets *targets)
{
    return g_hash_table_size(targets->opening) > 0;
}

bool targets_any(const struct targets *targets)
{
    return g_hash_table_size(targets->by_pid) > 0;
}

uint64_t targets_version(const struct targets *targets)
{
    return targets->version;
}

struct target *targets_by_pid(const struct targets *targets, pid_t pid)
{
    return find(targets, pid);
}

void targets_each(const struct targets *targets, void (*visit)(struct target *target, void *data),
                  void *data)
{
    GHashTableIter all;
    void *target;

    g_hash_table_iter_init(&all, targets->by_pid);
    while (g_hash_table_iter_next(&all, NULL, &target))
        visit(target, data);
}

struct version_log *targets_log_versions(struct targets *targets, int64_t to_ns, bool forgets)
{
    struct version_log *log = version_log_new();
    GHashTableIter all;

    g_hash_table_iter_init(&all, targets->by_pid);
    for (void *target; g_hash_table_iter_next(&all, NULL, &target);)
        labeller_log_version(((const struct target *)target)->labeller, log, to_ns);
    version_log_merge(log, targets->labelling.ended);
    if (forgets)
        g_array_set_size(targets->labelling.ended->spans, 0);
    return log;
}
