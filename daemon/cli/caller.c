#include "cli/caller.h"

#include <grp.h>
#include <pwd.h>
#include <stdint.h>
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
