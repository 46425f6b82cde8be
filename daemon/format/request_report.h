// A log of requests, as JSON and as text.
#pragma once

#include <jansson.h>

#include "profile/request_log.h"

// An object with `endpoints`, the one that took most time first, and `slowest`.
json_t *request_report_json(const struct request_log *log);
// Of such an object, which may also have `notes`.
GBytes *request_report_text(const json_t *report);
