// What sampling needs of the host, and what to do where it is missing.
#pragma once

#include <stdbool.h>

#include <glib.h>

bool requirements_check_privileges(GError **error);
// Whether we may read the memory of other users' processes.
bool requirements_check_reading(GError **error);
// Whether Linux is that release or a later one.
bool requirements_have_release(long major, long minor);
bool requirements_check_release(GError **error);
bool requirements_check_btf(GError **error);

// Sets the error for a failure to `action`: the first requirement not met, or else `errno_value`.
void requirements_explain(GError **error, int errno_value, const char *action);
