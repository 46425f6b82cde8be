// Values as people type them, on the command line or in a URL. Each fails with ERROR_USAGE.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

// `30`, `1.5`, `30s`, `500ms`, `2m`, `1h30m`, `2 minutes`: a bare number is seconds. Never zero.
bool parse_duration(const char *text, int64_t *duration_ns, GError **error);
bool parse_pid(const char *text, pid_t *pid, GError **error);
