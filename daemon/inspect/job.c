#include "inspect/job.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/memory_budget.h"
#include "process/procfs.h"
#include "process/stalls.h"
#include "process/workers.h"
#include "ruby/process.h"

#define LIMIT_NS            (60 * NS_PER_SECOND)
#define BACKGROUND_LIMIT_NS (600 * NS_PER_SECOND)
#define MAX_MESSAGE         512

struct order {
    const struct inspection *inspection;
    pid_t pid;
    int niceness;
    struct ruby_vm vm;
    _Alignas(uint64_t) char arguments[INSPECTION_MAX_ARGUMENTS];
};

// The result comes in a file. Without one, this says why.
struct failure {
    enum rbloupe_error code;
    char message[MAX_MESSAGE];
};

// -1 on failure.
static int inspect_to_file(const struct order *order, GError **error)
{
    g_auto(ruby_process_t) process = {.ruby = {memory_open(order->pid), ruby_vm_copy(&order->vm)}};
    g_autoptr(GBytes) text = order->inspection->inspect(&process.ruby, order->arguments, error);

    if (!text)
        return -1;

    const int file = memfd_create("inspection", MFD_CLOEXEC);
    if (file >= 0 && file_write_all(file, text) && lseek(file, 0, SEEK_SET) == 0)
        return file;
    procfs_set_error(error, errno, order->pid, order->inspection->subject);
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

    setpriority(PRIO_PROCESS, 0, MAX(order->niceness, niceness));
    files[0] = inspect_to_file(order, &error);
    malloc_trim(0);
    setpriority(PRIO_PROCESS, 0, niceness);
    if (error) {
        failure->code = error->code;
        g_strlcpy(failure->message, error->message, sizeof(failure->message));
    }
}

// The target decides how long it is. The claim lasts until the text is resident, and so measured.
static GBytes *read_result(int file, const struct order *order, GError **error)
{
    g_auto(memory_claim_t) claim = {0};
    struct stat status;

    if (fstat(file, &status) == 0 && !memory_claim_resize(&claim, status.st_size, error))
        return NULL;

    GString *text = file_read_start(file, G_MAXSSIZE);
    if (!text)
        procfs_set_error(error, errno, order->pid, order->inspection->subject);
    return text ? g_string_free_to_bytes(text) : NULL;
}

GBytes *inspection_run(const struct inspection *inspection, const struct ruby *ruby,
                       const void *arguments, GError **error)
{
    static const struct worker_job prompt = {work, sizeof(struct order), sizeof(struct failure),
                                             LIMIT_NS, false};
    static const struct worker_job background = {work, sizeof(struct order), sizeof(struct failure),
                                                 BACKGROUND_LIMIT_NS, true};
    const pid_t pid = ruby->memory.pid;
    struct order order = {inspection, pid, getpriority(PRIO_PROCESS, 0), *ruby->vm, {0}};
    struct failure failure;
    int files[WORKER_MAX_FILES];

    g_assert(inspection->argument_size <= sizeof(order.arguments));
    memcpy(order.arguments, arguments, inspection->argument_size);
    errno = ETIMEDOUT;
    if (stall_holds(stall_subject_of_process(pid)) ||
        !workers_call(inspection->is_background ? &background : &prompt, pid, &order, &failure,
                      files)) {
        procfs_set_error(error, errno, pid, inspection->subject);
        return NULL;
    }
    if (files[0] < 0) {
        g_set_error_literal(error, RBLOUPE_ERROR, failure.code, failure.message);
        return NULL;
    }

    GBytes *text = read_result(files[0], &order, error);
    close(files[0]);
    return text;
}
