// Messages for people, on standard error. Safe on any thread.
#pragma once

#include <stdbool.h>

#include <glib.h>

// Writes one line, prefixed "rbloupe: ". The arguments may hold untrusted text.
void log_line(const char *format, ...) G_GNUC_PRINTF(1, 2);

// For terminals only: shows a line that the next message, or the next call, overwrites.
void log_progress(const char *format, ...) G_GNUC_PRINTF(1, 2);
void log_progress_clear(void);

// With RBLOUPE_DEBUG set, a line that says why something was decided.
void log_debug(const char *format, ...) G_GNUC_PRINTF(1, 2);
bool log_is_debugging(void);
