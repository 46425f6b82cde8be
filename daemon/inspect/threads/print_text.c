#include "base/clock.h"
#include "base/text.h"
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

static void append_idle_time(GString *text, int64_t idle_ns)
{
    const int64_t seconds = idle_ns / NS_PER_SECOND;

    if (seconds >= 3600)
        g_string_append_printf(text, " for %dh%02dm", (int)(seconds / 3600),
                               (int)(seconds / 60 % 60));
    else if (seconds >= 60)
        g_string_append_printf(text, " for %dm%02ds", (int)(seconds / 60), (int)(seconds % 60));
    else if (seconds >= 1)
        g_string_append_printf(text, " for %.1f s", (double)idle_ns / NS_PER_SECOND);
    else if (idle_ns >= 0)
        g_string_append_printf(text, " for %.0f ms", (double)idle_ns / NS_PER_MS);
}

static void append_heading(GString *text, const struct snapshot *snapshot,
                           const struct thread_snapshot *thread)
{
    const struct thread_snapshot *holder = thread->lock ? thread->lock_holder : thread->gvl_holder;

    append_title(g_string_append(text, "\nThread "), thread);
    if (snapshot->ractor_count > 1)
        g_string_append_printf(text, ", Ractor %u", thread->ractor);
    if (thread->tid)
        g_string_append_printf(text, ", tid %d", thread->tid);
    g_string_append_printf(text, ": %s", thread_state_name(thread->state));
    append_idle_time(text, thread->idle_ns);
    if (thread->lock || holder)
        g_string_append_printf(text, ", on %s %s", thread->lock ? "a" : "the",
                               thread->lock ? thread->lock : "GVL");
    if (holder)
        append_title(g_string_append(text, " held by thread "), holder);
    g_string_append(text, thread->deadlock ? ": DEADLOCK\n" : "\n");
    if (!thread->is_steady)
        g_string_append(
            text,
            "  Unsteady: it ran on while it was read. Lines marked ? may not belong together.\n");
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

static void append_frames(GString *text, const struct thread_snapshot *thread)
{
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
    for (guint i = 0; i < threads->len; i++) {
        append_heading(text, snapshot, threads->pdata[i]);
        append_frames(text, threads->pdata[i]);
    }
    return g_string_free_to_bytes(text);
}
