// The `process` label. Arguments hold secrets, so it is a script's name or a chosen title, never
// more.
#pragma once

#include <stddef.h>

// `cmdline` is /proc/PID/cmdline, NUL-terminated beyond its `size`. `script` is the script that
// Ruby started with and `program` its current $0; either may be NULL. Returns valid UTF-8.
char *title_for_display(const char *cmdline, size_t size, const char *script, const char *program);
