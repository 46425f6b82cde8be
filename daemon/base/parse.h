// Values as people type them, on the command line or in a URL. Each fails with ERROR_USAGE.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

// The items between any of `separators`; none for "". If a space is among them, a run of them
// counts as one, so no item is empty. If not, an item may hold spaces: it is trimmed, and kept even
// if that leaves nothing, for the caller to refuse. Never fails.
GStrv parse_list(const char *text, const char *separators);
// `30`, `1.5`, `30s`, `500ms`, `2m`, `1h30m`, `2 minutes`: a bare number is seconds. Never zero.
bool parse_duration(const char *text, int64_t *duration_ns, GError **error);
// A duration that reaches into the past, where `3M` could be months and is refused.
bool parse_age(const char *text, int64_t *age_ns, GError **error);
// `7d`, `2w`, `90min`. A misreading would delete history, so `7`, `3M` and `6m` are refused.
bool parse_retention(const char *text, int64_t *retention_ns, GError **error);
// RFC 3339, `20261225`, Unix seconds, `-15m` or `now`. `*time_ms` is since the epoch, like
// `now_ms`. A number that is more likely something else, such as `2026`, is refused.
bool parse_time(const char *text, int64_t now_ms, int64_t *time_ms, GError **error);
// `1GiB`, `500MB`, `2g`, `65536B`: a lone letter is a power of 1,024. The unit is required.
bool parse_size(const char *text, int64_t *bytes, GError **error);
bool parse_pid(const char *text, pid_t *pid, GError **error);
// `2%`, `2`, `0.5%`: above 0 and at most 100. `*share` becomes a fraction of 1.
bool parse_percentage(const char *text, double *share, GError **error);
// `1`, `true` or `yes`; `0`, `false` or `no`.
bool parse_boolean(const char *text, bool *value, GError **error);
