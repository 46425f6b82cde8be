#include "base/clock.h"
#include "base/text.h"
#include "inspect/threads/frame_values.h"
#include "inspect/threads/print.h"

static void append_title(GString *text, const struct thread_snapshot *thread)
{
    g_autofree char *title =
        thread_title(thread->name, thread->frames->pdata[thread->frames->len - 1]);
    const char *quote = *thread->name ? "\"" : "";

    g_string_append_printf(text, "%u %s", thread->number, quote);
    text_append_printable(text, title);
    g_string_append(text, quote);
}

static void append_time(GString *text, int64_t time_ns)
{
    const int64_t seconds = time_ns / NS_PER_SECOND;

    if (seconds >= 3600)
        g_string_append_printf(text, " for %dh%02dm", (int)(seconds / 3600),
                               (int)(seconds / 60 % 60));
    else if (seconds >= 60)
        g_string_append_printf(text, " for %dm%02ds", (int)(seconds / 60), (int)(seconds % 60));
    else if (seconds >= 1)
        g_string_append_printf(text, " for %.1f s", (double)time_ns / NS_PER_SECOND);
    else if (time_ns >= 0)
        g_string_append_printf(text, " for %.0f ms", (double)time_ns / NS_PER_MS);
}

static void append_heading(GString *text, const struct snapshot *snapshot,
                           const struct thread_snapshot *thread)
{
    const struct thread_snapshot *holder = thread->lock ? thread->lock_holder : thread->gvl_holder;

    append_title(g_string_append(text, "Thread "), thread);
    if (snapshot->ractor_count > 1)
        g_string_append_printf(text, ", Ractor %u", thread->ractor);
    if (thread->tid)
        g_string_append_printf(text, ", tid %d", thread->tid);
    g_string_append(text, ": ");
    if (thread->endpoint || thread->request_ns >= 0) {
        text_append_printable(g_string_append(text, "in "),
                              thread->endpoint ? thread->endpoint : "a request or job");
        append_time(text, thread->request_ns);
        g_string_append(text, ", ");
    }
    g_string_append(text, thread_state_name(thread->state));
    append_time(text, thread->idle_ns);
    if (thread->peer)
        g_string_append_printf(text, ", on %s", thread->peer);
    if (thread->lock || holder)
        g_string_append_printf(text, ", on %s %s", thread->lock ? "a" : "the",
                               thread->lock ? thread->lock : "GVL");
    if (holder)
        append_title(g_string_append(text, " held by thread "), holder);
    g_string_append(text, thread->deadlock ? ": DEADLOCK\n" : "\n");
}

// As in Ruby's backtraces, a C method has its caller's place.
static const struct frame *place_of(const GPtrArray *frames, guint index)
{
    for (; index < frames->len; index++) {
        const struct frame *frame = frames->pdata[index];
        if (!g_str_equal(frame->function->file, FRAME_C_FILE))
            return *frame->function->file ? frame : NULL;
    }
    return NULL;
}

// `self` is left out where it is that of the frame above.
static void append_values(GString *text, const GPtrArray *all, guint index)
{
    const struct frame_values *values = all->pdata[index];
    const struct frame_values *above = index ? all->pdata[index - 1] : NULL;

    if (!values)
        return;
    if (!above || !g_str_equal(above->self, values->self))
        g_string_append_printf(text, "        self = %s\n", values->self);
    for (guint i = 0; i < values->names->len; i++)
        g_string_append_printf(text, "        %s = %s\n", (const char *)values->names->pdata[i],
                               (const char *)values->texts->pdata[i]);
}

static char *stack_text(const struct thread_snapshot *thread)
{
    GString *text = g_string_new(NULL);

    if (!thread->is_steady)
        g_string_append(
            text,
            "  Unsteady: it ran on while it was read. Lines marked ? may not belong together.\n");
    for (guint i = 0; i < thread->frames->len; i++) {
        const struct frame *frame = thread->frames->pdata[i];
        const struct frame *place = place_of(thread->frames, i);

        g_string_append(text, i < thread->unsteady_frames ? "  ? " : "    ");
        if (place) {
            text_append_printable(text, place->function->file);
            g_string_append_printf(text, ":%d:in '", place->line);
        }
        text_append_printable(text, frame->function->name);
        g_string_append(text, place ? "'\n" : "\n");
        if (thread->values)
            append_values(text, thread->values, i);
    }
    return g_string_free(text, FALSE);
}

static int compare_urgency(const void *left, const void *right)
{
    const struct thread_snapshot *a = *(const struct thread_snapshot *const *)left;
    const struct thread_snapshot *b = *(const struct thread_snapshot *const *)right;

    if (!a->deadlock != !b->deadlock)
        return a->deadlock ? -1 : 1;
    if (!a->lock != !b->lock)
        return a->lock ? -1 : 1;
    if (a->request_ns != b->request_ns)
        return a->request_ns > b->request_ns ? -1 : 1;
    if (!a->endpoint != !b->endpoint)
        return a->endpoint ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

// Threads with the same stack stand together, in the place of the most urgent of them.
static void append_threads(GString *text, const struct snapshot *snapshot)
{
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    g_autoptr(GPtrArray) stacks = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) by_stack =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);

    g_ptr_array_extend(sorted, snapshot->threads, NULL, NULL);
    g_ptr_array_sort(sorted, compare_urgency);
    for (guint i = 0; i < sorted->len; i++) {
        g_autofree char *stack = stack_text(sorted->pdata[i]);
        GPtrArray *group = g_hash_table_lookup(by_stack, stack);

        if (!group) {
            group = g_ptr_array_new();
            g_hash_table_insert(by_stack, stack, group);
            g_ptr_array_add(stacks, g_steal_pointer(&stack));
        }
        g_ptr_array_add(group, sorted->pdata[i]);
    }
    for (guint i = 0; i < stacks->len; i++) {
        const GPtrArray *group = g_hash_table_lookup(by_stack, stacks->pdata[i]);

        g_string_append_c(text, '\n');
        for (guint j = 0; j < group->len; j++)
            append_heading(text, snapshot, group->pdata[j]);
        if (group->len > 1)
            g_string_append_printf(text, "  These %u threads have the same stack:\n", group->len);
        g_string_append(text, stacks->pdata[i]);
    }
}

static void append_deadlock(GString *text, const struct thread_snapshot *first)
{
    const struct thread_snapshot *thread = first;

    append_title(g_string_append(text, "Deadlock: thread "), first);
    do {
        g_string_append_printf(text, "%s waits for a %s held by thread ",
                               thread == first ? "" : ", which", thread->lock);
        thread = thread->lock_holder;
        append_title(text, thread);
    } while (thread != first);
    g_string_append(text, ".\n");
}

GBytes *snapshot_to_text(const struct snapshot *snapshot)
{
    const GPtrArray *threads = snapshot->threads;
    g_autofree bool *is_told = g_new0(bool, snapshot->deadlock_count + 1);
    GString *text = g_string_new(NULL);

    g_string_printf(text, "Process %d, Ruby %s, %u thread%s%s\n", snapshot->pid, snapshot->ruby,
                    threads->len, threads->len == 1 ? "" : "s",
                    snapshot->is_stopped ? ", stopped by a signal or a debugger" : "");
    for (guint i = 0; i < threads->len; i++) {
        const struct thread_snapshot *thread = threads->pdata[i];
        if (thread->deadlock && !is_told[thread->deadlock])
            append_deadlock(text, thread);
        is_told[thread->deadlock] = true;
    }
    if (snapshot->lacks_values)
        g_string_append(text, "There are too many locals to show: the last threads lack theirs.\n");
    append_threads(text, snapshot);
    return g_string_free_to_bytes(text);
}
