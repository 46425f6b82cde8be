// The `process` label. Arguments hold secrets, so it is a script's name or a chosen title, never
// more.
#pragma once

#include <stddef.h>

// `cmdline` is /proc/PID/cmdline, NUL-terminated beyond its `size`. `script` is the script that
// Ruby started with and `program` its current $0; either may be NULL. Returns valid UTF-8.
char *title_for_display(const char *cmdline, size_t size, const char *script, const char *program);
// The script's name, which unlike a title stays the same and is shared by forks. Under Bundler it
// is the command's. `title` serves where there is no script.
char *title_of_script(const char *title, const char *script, const char *program);
