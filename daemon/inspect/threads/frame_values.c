// The thread may run on while its values are read, and an object that it lets go of may be freed.
// So a text counts only if the variable still has that object afterwards, in a frame that is still
// on the stack.
#include "inspect/threads/frame_values.h"

#include <string.h>

#include "base/text.h"
#include "ruby/heap/locals.h"
#include "ruby/heap/value_text.h"

#define TEXT_OVERHEAD 64

static void free_values(void *item)
{
    struct frame_values *values = item;

    if (!values)
        return;
    g_free(values->self);
    g_ptr_array_unref(values->names);
    g_ptr_array_unref(values->texts);
    g_free(values);
}

static char *text_of_local(struct ruby_values *values, const struct ruby_local *local)
{
    if (local->is_given_block)
        return g_strdup("#<Proc>");

    g_autofree char *text = value_text(values, local->value);
    return !walk_is_pointer(local->value) ||
                   memory_word(&values->reader->ruby->memory, local->address) == local->value
               ? g_steal_pointer(&text)
               : g_strdup("(changing)");
}

static struct frame_values *read_frame(struct ruby_values *values, uint64_t context,
                                       const struct control_frame *frame, int64_t *bytes_left)
{
    const struct ruby *ruby = values->reader->ruby;
    struct ruby_activation before;
    struct ruby_activation after;

    if (!ruby_activation_read(ruby, context, frame, &before))
        return NULL;

    g_autoptr(GArray) locals = ruby_locals_read(values, frame, &before);
    struct frame_values *read = g_new(struct frame_values, 1);
    *read = (struct frame_values){value_text(values, before.self),
                                  g_ptr_array_new_with_free_func(g_free),
                                  g_ptr_array_new_with_free_func(g_free)};
    *bytes_left -= (int64_t)strlen(read->self) + TEXT_OVERHEAD;
    for (guint i = 0; i < locals->len; i++) {
        const struct ruby_local *local = &g_array_index(locals, struct ruby_local, i);
        char *name = text_printable(local->name);
        char *text = text_of_local(values, local);

        *bytes_left -= (int64_t)(strlen(name) + strlen(text)) + TEXT_OVERHEAD;
        g_ptr_array_add(read->names, name);
        g_ptr_array_add(read->texts, text);
    }
    if (!ruby_activation_read(ruby, context, frame, &after) || after.self != before.self ||
        after.environment != before.environment)
        g_clear_pointer(&read, free_values);
    return read;
}

// Compiled code keeps the variables of the frame that it is in in registers, until it calls
// another.
static guint first_waiting_frame(const struct thread_snapshot *thread)
{
    guint first = thread->unsteady_frames;

    if (thread->state != THREAD_RUNNING && thread->gvl_holder_address != thread->address)
        return first;
    while (first < thread->controls->len &&
           !g_array_index(thread->controls, struct control_frame, first).address)
        first++;
    return first + 1;
}

GPtrArray *frame_values_read(struct ruby_values *values, const struct thread_snapshot *thread,
                             int64_t *bytes_left)
{
    GPtrArray *all = g_ptr_array_new_with_free_func(free_values);

    g_ptr_array_set_size(all, (gint)thread->controls->len);
    for (guint i = first_waiting_frame(thread); i<all->len && * bytes_left> 0; i++)
        all->pdata[i] =
            read_frame(values, thread->context,
                       &g_array_index(thread->controls, struct control_frame, i), bytes_left);
    return all;
}
