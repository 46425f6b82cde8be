// Which profile types this server gives of a process.
#pragma once

#include <stdbool.h>

#include "http/request.h"

// Why it does not give this one, borrowed from `report`; NULL if it does.
const char *availability_obstacle(const struct http_context *context,
                                  const struct process_report *report, enum profile_kind kind);
// Fails, with the cause, if the type is not allowed, or if Rubies match and not one supports it.
bool availability_check(const struct http_context *context, const struct profile_type *type,
                        const struct label_filter *filter, GError **error);
// Fails unless each is a Ruby process that is profiled, or about to be.
bool availability_check_pids(const struct http_context *context, const pid_t *pids, size_t count,
                             GError **error);
