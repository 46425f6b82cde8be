#include "profile/thread_state.h"

#include <string.h>

#include <glib.h>

enum thread_state thread_state_from(const struct thread_signs *signs)
{
    if (signs->is_on_cpu)
        return THREAD_RUNNING;
    if (signs->is_runnable || (signs->is_parked && signs->holds_gvl))
        return THREAD_CPU_WAIT;
    return signs->wants_gvl && !signs->holds_gvl ? THREAD_GVL_WAIT : THREAD_BLOCKED;
}

const struct frame *thread_state_leaf(enum thread_state state)
{
    if (state != THREAD_GVL_WAIT && state != THREAD_CPU_WAIT)
        return NULL;
    return frame_get_marker(state == THREAD_GVL_WAIT ? FRAME_GVL_WAIT : FRAME_CPU_WAIT);
}

const char *thread_state_name(enum thread_state state)
{
    static const char *const names[] = {
        [THREAD_RUNNING] = "running",
        [THREAD_GVL_WAIT] = "gvl-wait",
        [THREAD_CPU_WAIT] = "cpu-wait",
        [THREAD_BLOCKED] = "blocked",
    };

    return names[state];
}

char *thread_title(const char *name, const struct frame *root)
{
    if (name && *name)
        return g_strdup(name);
    if (!root || function_line(root->function) == FRAME_NO_LINE)
        return g_strdup("(unnamed)");

    const char *slash = strrchr(root->function->file, '/');
    return g_strdup_printf("(unnamed, %s:%d)", slash ? slash + 1 : root->function->file,
                           root->function->first_line);
}
