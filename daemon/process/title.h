// The `process` label. Arguments hold secrets, so it is a script's name or a chosen title, never
// more.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// `cmdline` is /proc/PID/cmdline, NUL-terminated beyond its `size`. `script` is the script that
// Ruby started with and `program` its current $0; either may be NULL. Returns valid UTF-8.
char *title_for_display(const char *cmdline, size_t size, const char *script, const char *program);
// Whether `cmdline` still has its arguments: a title replaces them all with one string.
bool title_is_unset(const char *cmdline, size_t size);
// Cuts a title, after its first word, where it repeats an argument of that earlier `cmdline`.
void title_cut_arguments(char *title, const char *cmdline, size_t size);
// The script's name, which unlike a title stays the same and is shared by forks. Under Bundler it
// is the command's. `title` serves where there is no script.
char *title_of_script(const char *title, const char *script, const char *program);
