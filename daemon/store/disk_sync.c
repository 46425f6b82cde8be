#include "store/disk_sync.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

#define STACK_SIZE 32768

struct disk_sync {
    int directory;
    char **names;
    GMutex lock;
    GCond ended;
    bool has_ended;
    int cause;
    _Alignas(16) char stack[STACK_SIZE];
};

// It shares our memory and the errno of a thread that waits for it. Returns an errno value.
__attribute__((no_sanitize("address"))) static int sync_all(void *data)
{
    const struct disk_sync *sync = data;

    syscall(SYS_close_range, 0, sync->directory - 1, 0);
    syscall(SYS_close_range, sync->directory + 1, ~0U, 0);
    syscall(SYS_prctl, PR_SET_NAME, "rbloupe-sync");
    for (char **name = sync->names; *name; name++) {
        const long fd = syscall(SYS_openat, sync->directory, *name, O_RDONLY | O_NOFOLLOW);

        if (fd < 0 ? errno != ENOENT : syscall(SYS_fsync, fd) != 0)
            return errno;
    }
    return 0;
}

static void *run(void *data)
{
    struct disk_sync *sync = data;
    int status = 0;
    const pid_t pid = clone(sync_all, sync->stack + STACK_SIZE, CLONE_VM | CLONE_VFORK, sync);
    const bool has_run = pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, __WCLONE)) == pid;
    const int cause = !has_run ? errno : WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;

    g_mutex_lock(&sync->lock);
    sync->cause = cause;
    sync->has_ended = true;
    g_cond_signal(&sync->ended);
    g_mutex_unlock(&sync->lock);
    disk_sync_release(sync);
    return NULL;
}

struct disk_sync *disk_sync_start(int directory, const char *const *names)
{
    struct disk_sync *sync = g_atomic_rc_box_new0(struct disk_sync);

    sync->directory = directory;
    sync->names = g_strdupv((char **)names);
    g_mutex_init(&sync->lock);
    g_cond_init(&sync->ended);
    g_thread_unref(g_thread_new("sync", run, g_atomic_rc_box_acquire(sync)));
    return sync;
}

bool disk_sync_wait(struct disk_sync *sync, int64_t timeout_ns, int *cause)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sync->lock);
    const int64_t end_ns = clock_now_ns() + timeout_ns;

    while (!sync->has_ended && clock_wait_until(&sync->ended, &sync->lock, end_ns))
        continue;
    *cause = sync->cause;
    return sync->has_ended;
}

static void clear(void *data)
{
    struct disk_sync *sync = data;

    g_strfreev(sync->names);
    g_cond_clear(&sync->ended);
    g_mutex_clear(&sync->lock);
}

void disk_sync_release(struct disk_sync *sync)
{
    if (sync)
        g_atomic_rc_box_release_full(sync, clear);
}
