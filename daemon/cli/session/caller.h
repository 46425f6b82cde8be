// The user who ran us through sudo, for whom we run commands and write files.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct caller {
    uid_t uid;
    gid_t gid;
};

// False unless we are root on behalf of someone else.
bool caller_find(struct caller *caller);
// Takes the caller's ids, groups, HOME, USER and LOGNAME, for good. On failure, sets errno.
bool caller_become(const struct caller *caller);
// Runs `work` with the caller's rights and none of root's, or with our own if there is no caller.
// On failure it sets errno, as `work` must.
bool caller_run(bool (*work)(void *data), void *data);
// For a message about a file. A new string: the cause, and whose rights fell short if not ours.
char *caller_explain(int cause);
