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
