#include "collect/sampled_methods.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "profile/hash.h"
#include "profile/origin.h"

#define MAX_KNOWN   200000
#define MAX_WAITING 20000
#define MAX_TEXT    1024
#define FORGET_NS   (6 * 3600 * NS_PER_SECOND)

struct sampled_methods {
    GHashTable *known; // a set of hashes, which keep no function alive
    int64_t forget_ns;
    GMutex lock;
    GPtrArray *waiting;
    GHashTable *processes;
};

static void item_free(void *data)
{
    struct sampled_method *item = data;

    g_free(item->service);
    g_free((char *)item->method.name);
    g_free((char *)item->method.file);
    g_free(item);
}

struct sampled_methods *sampled_methods_new(void)
{
    struct sampled_methods *sampled = g_new0(struct sampled_methods, 1);

    sampled->known = g_hash_table_new(NULL, NULL);
    sampled->waiting = g_ptr_array_new_with_free_func(item_free);
    sampled->processes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_mutex_init(&sampled->lock);
    return sampled;
}

void sampled_methods_free(struct sampled_methods *sampled)
{
    g_mutex_clear(&sampled->lock);
    g_hash_table_unref(sampled->processes);
    g_ptr_array_unref(sampled->waiting);
    g_hash_table_unref(sampled->known);
    g_free(sampled);
}

static void note(struct sampled_methods *sampled, const char *service,
                 const struct function *function, int64_t time)
{
    const uint64_t hash =
        ((uint64_t)g_str_hash(function->name) << 32 | g_str_hash(function->file)) ^
        hash_add(g_str_hash(service), GINT_TO_POINTER(function->first_line));
    const char *name = method_of_block(function->name);

    // A method of a class without a name cannot be told from a template or a file's top level.
    if (!g_hash_table_add(sampled->known, GSIZE_TO_POINTER(hash)) || *name == '<' ||
        !strpbrk(name, "#.") || strlen(name) + strlen(function->file) > MAX_TEXT ||
        !origin_is_apps_file(function))
        return;

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sampled->lock);
    if (sampled->waiting->len == MAX_WAITING)
        return;

    struct sampled_method *item = g_new(struct sampled_method, 1);
    *item = (struct sampled_method){
        .service = g_strdup(service),
        .method = {g_strdup(name), g_strdup(function->file), function->first_line, SIGN_RAN, time,
                   time, false},
        .is_block = name != function->name,
    };
    g_ptr_array_add(sampled->waiting, item);
}

static void note_process(struct sampled_methods *sampled, const char *service,
                         const struct labels *labels)
{
    const char *text = labels_find(labels, "pid");
    void *pid = GINT_TO_POINTER(text ? (int)strtol(text, NULL, 10) : 0);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sampled->lock);

    if (pid && g_hash_table_size(sampled->processes) < MAX_WAITING &&
        !g_hash_table_contains(sampled->processes, pid))
        g_hash_table_insert(sampled->processes, pid, g_strdup(service));
}

void sampled_methods_add(struct sampled_methods *sampled, const struct profile *window)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(window));
    // The service that last came this way, as a hash, and likewise by function.
    g_autofree guint *visitors = g_new0(guint, stack_tree_size(profile_stacks(window)));
    g_autoptr(GHashTable) met = g_hash_table_new(NULL, NULL);

    if (g_hash_table_size(sampled->known) > MAX_KNOWN || clock_now_ns() > sampled->forget_ns) {
        g_hash_table_remove_all(sampled->known);
        sampled->forget_ns = clock_now_ns() + FORGET_NS;
    }
    for (size_t i = 0; i < profile_row_count(window); i++) {
        const struct profile_row *row = profile_row(window, i);
        const char *service = labels_find(row->labels, "service");
        const guint visitor = service ? g_str_hash(service) | 1 : 0;

        if (service && (!i || profile_row(window, i - 1)->labels != row->labels))
            note_process(sampled, service, row->labels);
        for (uint32_t id = row->stack; service && id != STACK_EMPTY && visitors[id] != visitor;
             id = nodes[id].parent) {
            const struct function *function = nodes[id].frame->function;

            visitors[id] = visitor;
            if (GPOINTER_TO_UINT(g_hash_table_lookup(met, function)) == visitor)
                continue;
            g_hash_table_insert(met, (void *)function, GUINT_TO_POINTER(visitor));
            note(sampled, service, function, profile_header(window)->time_ns / NS_PER_SECOND);
        }
    }
}

GPtrArray *sampled_methods_take(struct sampled_methods *sampled)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sampled->lock);
    GPtrArray *taken = sampled->waiting;

    sampled->waiting = g_ptr_array_new_with_free_func(item_free);
    return taken;
}

GHashTable *sampled_methods_take_processes(struct sampled_methods *sampled)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sampled->lock);
    GHashTable *taken = sampled->processes;

    sampled->processes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return taken;
}
