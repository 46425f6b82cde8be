#include "sampler/requests/sent_stacks.h"

#include "bpf/request.h"

#define MAX_SENT 4096 // by one process in an epoch

struct sent_stacks {
    int64_t epoch;
    GHashTable *current;
    GHashTable *previous;
};

struct sent_stacks *sent_stacks_new(void)
{
    struct sent_stacks *sent = g_new(struct sent_stacks, 1);

    *sent = (struct sent_stacks){0, pooled_stack_table_new(), pooled_stack_table_new()};
    return sent;
}

void sent_stacks_free(struct sent_stacks *sent)
{
    g_hash_table_unref(sent->current);
    g_hash_table_unref(sent->previous);
    g_free(sent);
}

void sent_stacks_add(struct sent_stacks *sent, uint64_t hash, struct pooled_stack *stack)
{
    if (stack && g_hash_table_size(sent->current) < MAX_SENT)
        g_hash_table_insert(sent->current, GSIZE_TO_POINTER(hash), stack);
    else
        pooled_stack_unref(stack);
}

struct pooled_stack *sent_stacks_find(const struct sent_stacks *sent, uint64_t hash)
{
    struct pooled_stack *stack = g_hash_table_lookup(sent->current, GSIZE_TO_POINTER(hash));

    return stack ? stack : g_hash_table_lookup(sent->previous, GSIZE_TO_POINTER(hash));
}

void sent_stacks_age(struct sent_stacks *sent, int64_t time_ns)
{
    if (time_ns >> REQUEST_EPOCH_SHIFT <= sent->epoch)
        return;
    g_hash_table_unref(sent->previous);
    *sent = (struct sent_stacks){time_ns >> REQUEST_EPOCH_SHIFT, pooled_stack_table_new(),
                                 sent->current};
}
