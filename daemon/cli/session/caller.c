#include "cli/session/caller.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <glib.h>

static bool read_id(const char *variable, guint64 *id)
{
    const char *text = g_getenv(variable);

    // An id of -1 would mean "leave it as it is".
    return text && g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX - 1, id, NULL);
}

bool caller_find(struct caller *caller)
{
    guint64 uid = 0;
    guint64 gid = 0;

    if (geteuid() != 0 || !read_id("SUDO_UID", &uid) || uid == 0)
        return false;
    if (!read_id("SUDO_GID", &gid)) {
        const struct passwd *account = getpwuid((uid_t)uid);
        gid = account ? account->pw_gid : uid;
    }
    *caller = (struct caller){.uid = (uid_t)uid, .gid = (gid_t)gid};
    return true;
}

static bool take_account(const struct passwd *account, gid_t gid)
{
    return g_setenv("HOME", account->pw_dir, TRUE) && g_setenv("USER", account->pw_name, TRUE) &&
           g_setenv("LOGNAME", account->pw_name, TRUE) && initgroups(account->pw_name, gid) == 0;
}

bool caller_become(const struct caller *caller)
{
    const struct passwd *account = getpwuid(caller->uid);

    // Even with no account to take groups from, root's must go.
    if (account ? !take_account(account, caller->gid) : setgroups(0, NULL) != 0)
        return false;
    return setgid(caller->gid) == 0 && setuid(caller->uid) == 0;
}

struct job {
    struct caller caller;
    bool (*work)(void *data);
    void *data;
    bool is_done;
    int cause;
};

// libc's wrappers would change every thread, and the sampler's must stay root. An effective id
// that is not root's also clears the capabilities, which setfsuid() would do only in part.
static bool lower_this_thread(const struct caller *caller)
{
    const struct passwd *account = getpwuid(caller->uid);
    g_autofree gid_t *groups = g_new(gid_t, NGROUPS_MAX);
    int count = account ? NGROUPS_MAX : 0;

    if (account)
        getgrouplist(account->pw_name, caller->gid, groups, &count);
    return syscall(SYS_setgroups, count, groups) == 0 &&
           syscall(SYS_setresgid, -1, caller->gid, -1) == 0 &&
           syscall(SYS_setresuid, -1, caller->uid, -1) == 0;
}

static void *run_job(void *data)
{
    struct job *job = data;

    job->is_done = lower_this_thread(&job->caller) && job->work(job->data);
    job->cause = errno;
    return NULL;
}

bool caller_run(bool (*work)(void *data), void *data)
{
    struct job job = {.work = work, .data = data};

    if (!caller_find(&job.caller))
        return work(data);
    g_thread_join(g_thread_new("caller", run_job, &job));
    errno = job.cause;
    return job.is_done;
}

char *caller_explain(int cause)
{
    struct caller caller;

    if ((cause != EACCES && cause != EPERM) || !caller_find(&caller))
        return g_strdup(g_strerror(cause));
    return g_strdup_printf("%s to the user who called sudo (for root's rights, run "
                           "`sudo env -u SUDO_UID rbloupe ...`)",
                           g_strerror(cause));
}
