#include "profile/idle.h"

#include <string.h>

#include "profile/origin.h"
#include "profile/thread_state.h"

enum trait {
    TRAIT_KNOWN = 1,
    TRAIT_APP = 2,
    TRAIT_JOB_RUNNER = 4,
};

static uint8_t traits_of(const struct function *function)
{
    static const char *const runners[] = {"sidekiq", "resque", "good_job", "solid_queue", NULL};
    g_autofree char *gem = origin_gem(function);

    return TRAIT_KNOWN | (origin_of(function) == ORIGIN_APP ? TRAIT_APP : 0) |
           (gem && g_strv_contains(runners, gem) ? TRAIT_JOB_RUNNER : 0);
}

// By stack: those of all its frames.
static uint8_t *find_traits(const struct stack_tree *stacks)
{
    const struct stack_node *nodes = stack_tree_nodes(stacks);
    g_autoptr(GHashTable) by_function = g_hash_table_new(NULL, NULL);
    uint8_t *traits = g_new0(uint8_t, stack_tree_size(stacks));

    for (uint32_t id = 1; id < stack_tree_size(stacks); id++) {
        const struct function *function = nodes[id].frame->function;
        guint own = GPOINTER_TO_UINT(g_hash_table_lookup(by_function, function));

        if (!own) {
            own = traits_of(function);
            g_hash_table_insert(by_function, (void *)function, GUINT_TO_POINTER(own));
        }
        traits[id] = (uint8_t)(traits[nodes[id].parent] | own);
    }
    return traits;
}

static bool takes_work(const struct function *function)
{
    static const char *const ends[] = {"Queue#pop", "Queue#shift", "Queue#deq", "Server#accept"};

    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        if (g_str_has_suffix(function->name, ends[i]))
            return true;
    }
    return false;
}

// A gem that waits for an answer from elsewhere is at work, unless it asks for its next job.
static bool is_idle(const struct profile_row *row, const struct function *leaf, uint8_t traits)
{
    const char *peer = labels_find(row->labels, "peer");
    const bool awaits_answer =
        peer && (strchr(peer, '/') || strchr(peer, ':')) && !g_str_has_prefix(peer, "client of ");

    if (g_strcmp0(labels_find(row->labels, "state"), thread_state_name(THREAD_BLOCKED)) != 0 ||
        labels_find(row->labels, "endpoint") || !*leaf->file)
        return false;
    return takes_work(leaf) ||
           (!(traits & TRAIT_APP) && (!awaits_answer || traits & TRAIT_JOB_RUNNER));
}

bool *idle_find_rows(const struct profile *profile)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(profile));
    const size_t rows = profile_row_count(profile);
    g_autofree uint8_t *traits = find_traits(profile_stacks(profile));
    g_autofree bool *found = g_new(bool, rows);
    size_t count = 0;

    for (size_t i = 0; i < rows; i++) {
        const struct profile_row *row = profile_row(profile, i);

        found[i] = is_idle(row, nodes[row->stack].frame->function, traits[row->stack]);
        count += found[i];
    }
    return count && count < rows ? g_steal_pointer(&found) : NULL;
}
