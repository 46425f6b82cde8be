#include "sampler/scope.h"

#include "process/procfs.h"

static void add(struct kernel *kernel, pid_t pid)
{
    kernel_scope_add(kernel, pid);
    if (!procfs_is_alive(pid)) // too late for the kernel to take it out again
        kernel_scope_remove(kernel, pid);
}

// Returns whether it found any, whose own children may have come earlier in the list.
static bool add_children(struct kernel *kernel, GHashTable *added)
{
    g_autoptr(GArray) pids = procfs_list();
    bool found = false;

    for (guint i = 0; i < pids->len; i++) {
        const pid_t pid = g_array_index(pids, pid_t, i);

        if (kernel_scope_contains(kernel, pid) ||
            !kernel_scope_contains(kernel, (pid_t)procfs_status_number(pid, "PPid")) ||
            !g_hash_table_add(added, GINT_TO_POINTER(pid)))
            continue;
        add(kernel, pid);
        found = true;
    }
    return found;
}

void scope_seed(struct kernel *kernel, const pid_t *roots, size_t count)
{
    g_autoptr(GHashTable) added = g_hash_table_new(NULL, NULL);

    for (size_t i = 0; i < count; i++)
        add(kernel, roots[i]);
    while (count > 0 && add_children(kernel, added))
        continue;
}

bool scope_is_alive(const struct kernel *kernel)
{
    g_autoptr(GArray) pids = kernel_scope_list(kernel);

    return pids->len > 0;
}
