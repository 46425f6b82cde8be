#include "process/shortage.h"

#include <errno.h>

static _Thread_local unsigned count;
static _Thread_local int latest;

bool shortage_note(int errno_value)
{
    if (errno_value != EMFILE && errno_value != ENFILE && errno_value != ENOMEM &&
        errno_value != EDQUOT && errno_value != ETIMEDOUT)
        return false;
    count++;
    latest = errno_value;
    return true;
}

unsigned shortage_mark(void)
{
    return count;
}

int shortage_since(unsigned mark)
{
    return count != mark ? latest : 0;
}
