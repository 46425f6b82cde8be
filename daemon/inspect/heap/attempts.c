#include "inspect/heap/attempts.h"

#include <errno.h>

#include "base/error.h"
#include "process/procfs.h"
#include "process/stalls.h"

#define ATTEMPTS 3
#define POLL_US  500
#define POLLS    200

bool heap_check_reading(const struct heap_reader *reader, GError **error)
{
    const pid_t pid = reader->ruby->memory.pid;

    if (stall_holds(stall_subject_of_process(pid)))
        procfs_set_error(error, ETIMEDOUT, pid, "heap");
    else if (!ruby_vm_is_running(reader->ruby))
        g_set_error(error, RBLOUPE_ERROR, ERROR_NO_PROCESS,
                    "pid %d exited or ran another program while its heap was read", pid);
    else if (reader->allowance < 0)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "cannot read the heap of pid %d: its objects claim far more memory than it has",
                    pid);
    else
        return true;
    return false;
}

int64_t heap_await_stillness(const struct heap_reader *reader)
{
    int64_t compactions = heap_compactions(reader);

    for (int poll = 0; compactions < 0 && poll < POLLS; poll++) {
        g_usleep(POLL_US);
        compactions = heap_compactions(reader);
    }
    return compactions;
}

// Objects that move during a reading lose their holders, so it is made again.
enum graph_outcome graph_attempt(struct heap_graph *graph, struct heap_reader *reader,
                                 int64_t memory_limit, GError **error)
{
    const int64_t allowance = reader->allowance;

    *graph = (struct heap_graph){0};
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        const int64_t compactions = heap_await_stillness(reader);

        if (compactions < 0)
            continue;

        g_autoptr(GArray) pages = heap_pages_list(reader, error);
        if (!pages)
            return GRAPH_FAILED;

        const bool fits = graph_read(graph, reader, pages, memory_limit);
        if (!heap_check_reading(reader, error))
            return GRAPH_FAILED;
        reader->allowance = allowance;
        if (!fits)
            return GRAPH_TOO_LARGE;
        if (heap_compactions(reader) == compactions)
            return GRAPH_READ;
        graph_clear(graph);
    }
    return GRAPH_MOVING;
}
