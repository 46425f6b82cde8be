// Coverage as JSON: what /coverage and the command give, and what the daemon keeps.
#pragma once

#include "base/sink.h"
#include "profile/coverage.h"

// `service` is NULL for a reader. With one it is a single line that has all that is known.
void coverage_json_write(const struct coverage *coverage, const char *service, struct sink *sink);
// `service` may be NULL; else it gets a new string, or NULL. Errors say what is wrong with the
// text.
struct coverage *coverage_json_read(GBytes *text, uint32_t limit, char **service, GError **error);
