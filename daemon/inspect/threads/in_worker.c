#include "inspect/threads/in_worker.h"

#include <errno.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/memory_budget.h"
#include "inspect/threads/print.h"
#include "process/procfs.h"
#include "process/stalls.h"
#include "process/workers.h"
#include "ruby/process.h"

#define LIMIT_NS    (60 * NS_PER_SECOND)
#define MAX_MESSAGE 512

struct order {
    pid_t pid;
    bool wants_json;
    int niceness;
    struct ruby_vm vm;
};

// The text comes in a file. Without one, this says why.
struct failure {
    enum rbloupe_error code;
    char message[MAX_MESSAGE];
};

// -1 on failure.
static int print_to_file(const struct order *order, GError **error)
{
    g_auto(ruby_process_t) process = {.ruby = {memory_open(order->pid), ruby_vm_copy(&order->vm)}};
    g_autoptr(snapshot_t) snapshot = snapshot_take(&process.ruby, error);

    if (!snapshot)
        return -1;

    g_autoptr(GBytes) text =
        order->wants_json ? snapshot_to_json(snapshot) : snapshot_to_text(snapshot);
    const int file = memfd_create("snapshot", MFD_CLOEXEC);
    if (file >= 0 && file_write_all(file, text) && lseek(file, 0, SEEK_SET) == 0)
        return file;
    procfs_set_error(error, errno, order->pid, "threads");
    if (file >= 0)
        close(file);
    return -1;
}

// A worker has the sampler's priority, which is not for work that any client can ask for.
static void work(const void *request, void *reply, int files[WORKER_MAX_FILES])
{
    const struct order *order = request;
    const int niceness = getpriority(PRIO_PROCESS, 0);
    struct failure *failure = reply;
    g_autoptr(GError) error = NULL;

    setpriority(PRIO_PROCESS, 0, order->niceness);
    files[0] = print_to_file(order, &error);
    malloc_trim(0);
    setpriority(PRIO_PROCESS, 0, niceness);
    if (error) {
        failure->code = error->code;
        g_strlcpy(failure->message, error->message, sizeof(failure->message));
    }
}

// The target decides how long it is. The claim lasts until the text is resident, and so measured.
static GBytes *read_text(int file, pid_t pid, GError **error)
{
    g_auto(memory_claim_t) claim = {0};
    struct stat status;

    if (fstat(file, &status) == 0 && !memory_claim_resize(&claim, status.st_size, error))
        return NULL;

    GString *text = file_read_start(file, G_MAXSSIZE);
    if (!text)
        procfs_set_error(error, errno, pid, "threads");
    return text ? g_string_free_to_bytes(text) : NULL;
}

GBytes *snapshot_in_worker(const struct ruby *ruby, bool wants_json, GError **error)
{
    static const struct worker_job job = {work, sizeof(struct order), sizeof(struct failure),
                                          LIMIT_NS};
    const pid_t pid = ruby->memory.pid;
    const struct order order = {pid, wants_json, getpriority(PRIO_PROCESS, 0), *ruby->vm};
    struct failure failure;
    int files[WORKER_MAX_FILES];

    errno = ETIMEDOUT;
    if (stall_holds(stall_subject_of_process(pid)) ||
        !workers_call(&job, pid, &order, &failure, files)) {
        procfs_set_error(error, errno, pid, "threads");
        return NULL;
    }
    if (files[0] < 0) {
        g_set_error_literal(error, RBLOUPE_ERROR, failure.code, failure.message);
        return NULL;
    }

    GBytes *text = read_text(files[0], pid, error);
    close(files[0]);
    return text;
}
